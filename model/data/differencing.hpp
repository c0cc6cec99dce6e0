// Karmarkar and Karp's largest differencing method, which splits weights into parts of nearly equal sums.
#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace seqplan {

struct Weighted {
  std::uint64_t weight = 0;
  int id = 0;
};

// Takes items by ascending weight and then id, with the ids from 0 up, and returns the part of each id. Part 0 is the
// heaviest, and with too few items the last parts stay empty. `equal_counts` gives each part as many items, to within
// one. Ties break as in verl 0.9.1.
std::vector<int> split_by_differencing(std::span<const Weighted> items, int parts, bool equal_counts);

}  // namespace seqplan
