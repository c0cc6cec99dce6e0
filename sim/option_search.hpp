// Finds the best options for one Ulysses x ring split, with the analytical engine.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "model/scenario/rules.hpp"
#include "sim/candidates.hpp"

namespace seqplan {

using Rejections = std::map<std::string, Count>;

struct PricedLayout {
  Entries settings;
  Seconds time;
  Bytes overflow;  // beyond the GPU's memory

  // One that fits comes first, or else the nearest to fitting. Times within rounding are equal.
  [[nodiscard]] bool beats(const PricedLayout& other) const;
};

struct SplitSearch {
  std::vector<PricedLayout> priced;  // the best first, and of equals the plainest
  std::vector<Conflict> conflicts;   // of the refused layout that has the fewest
  bool exhaustive = true;
};

// A small split is searched in full. A larger one tries all ring options, then all Ulysses options, and again until
// neither improves. With `prune`, a layout whose kernels alone are slower than the best so far is not timed.
// Counts in `rejected` the layouts that it does not return.
SplitSearch search_options(const Scenario& scenario, Split split, bool prune, Rejections& rejected);

constexpr std::string_view slower_option = "slower than another choice of options";
constexpr std::string_view too_large_to_time = "too large to time";

}  // namespace seqplan
