// Collects the cells of a file of lengths, whatever its form.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "model/data/lengths.hpp"

namespace seqplan {

constexpr Count most_listed_lengths = 20'000'000;
constexpr Count most_histogram_rows = 2'000'000;

// Returns the number in a cell: 4096, 4096.0, 4.096e+03, 4,096 or 4k.
std::optional<double> number_in_cell(std::string_view cell);

// It takes either lengths or the rows of a histogram. Its functions throw InputError, naming the file and the line.
class LengthTally {
 public:
  explicit LengthTally(std::string file_name) : file_name_(std::move(file_name)) {}

  [[noreturn]] void refuse(int line, std::string_view cause) const;

  void add_length(int line, std::string_view cell);
  // `lengths` is one length, or a range such as "(0, 512]" or "1-512".
  void add_counted(int line, std::string_view lengths, std::string_view count);
  void add_bin(int line, std::string_view least, std::string_view most, std::string_view count);

  // Whether there are several lengths without counts, each above the one before.
  [[nodiscard]] bool lengths_ascend() const;

  LengthDistribution finish() &&;

 private:
  struct Row {
    LengthDistribution::Bin bin;
    int line = 0;
  };

  [[nodiscard]] Count whole(int line, std::string_view cell, std::string_view what, Count least, Count most) const;
  void add_row(int line, Count least, Count most, std::string_view count);

  std::string file_name_;
  std::vector<Count> lengths_;
  std::vector<Row> rows_;
  Count documents_ = 0;
};

}  // namespace seqplan
