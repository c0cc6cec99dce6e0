// Documents drawn from a dataset at random.
#pragma once

#include <algorithm>
#include <random>

#include "model/data/lengths.hpp"

namespace seqplan {

// The standard fixes the engine's numbers, but not what its distributions make of them.
inline double draw_fraction(std::mt19937_64& random) { return static_cast<double>(random() >> 11) * 0x1p-53; }

inline Count draw_below(std::mt19937_64& random, Count bound) {
  return std::min(bound - 1, static_cast<Count>(draw_fraction(random) * real(bound)));
}

// It keeps a reference to the lengths.
class DocumentStream {
 public:
  DocumentStream(const LengthDistribution& lengths, int seed, Count longest_piece)
      : lengths_(lengths), random_(seed), longest_piece_(longest_piece) {}

  // Returns the next length. A long document comes as whole pieces, and then its rest.
  Count next() {
    if (rest_ == 0) {
      const auto& [least, most, count] = lengths_.bin_after(draw_below(random_, lengths_.documents()));
      rest_ = least == most ? least : least + draw_below(random_, most - least + 1);
    }
    const Count piece = std::min(rest_, longest_piece_);
    rest_ -= piece;
    return piece;
  }

 private:
  const LengthDistribution& lengths_;
  std::mt19937_64 random_;
  Count longest_piece_;
  Count rest_ = 0;
};

}  // namespace seqplan
