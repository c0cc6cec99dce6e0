// The lengths of a dataset's documents, without their order.
#pragma once

#include <span>
#include <vector>

#include "model/base/units.hpp"

namespace seqplan {

constexpr Count longest_document = Count{1} << 30;
constexpr Count most_dataset_documents = Count{1} << 50;

class LengthDistribution {
 public:
  // Each length from `least` to `most` is as likely as any other. An exact length has least == most.
  struct Bin {
    Count least = 1;
    Count most = 1;
    Count count = 0;

    bool operator==(const Bin&) const = default;
  };

  // Takes at least one bin, none empty. Their lengths are 1 or more, and two bins are the same or do not overlap.
  explicit LengthDistribution(std::vector<Bin> bins);
  // Takes at least one length, in any order.
  static LengthDistribution of(std::vector<Count> lengths);

  [[nodiscard]] std::span<const Bin> bins() const { return bins_; }
  [[nodiscard]] Count documents() const { return ends_.back(); }
  [[nodiscard]] double tokens() const { return tokens_; }
  [[nodiscard]] Count longest() const { return bins_.back().most; }
  // Returns the bin of the document that `shorter` others come before.
  [[nodiscard]] const Bin& bin_after(Count shorter) const;
  // Returns the length at that place among the sorted documents, from 0 to below documents().
  [[nodiscard]] Count length_at(double place) const;

 private:
  std::vector<Bin> bins_;
  std::vector<Count> ends_;  // the documents up to and with each bin
  double tokens_ = 0;
};

// Shares of a dataset.
struct Cuts {
  double documents = 0;
  double tokens = 0;
};

// Returns the shares of the documents that are longer than `length`, and of the tokens that lie in them.
Cuts longer_than(const LengthDistribution& lengths, Count length);

// Returns the mean length once each document is split into pieces of `length` and a rest.
double mean_piece(const LengthDistribution& lengths, Count length);
double mean_squared_piece(const LengthDistribution& lengths, Count length);

}  // namespace seqplan
