// The layouts that `plan` may choose from: every value of each layout key that the scenario does not pin.
#pragma once

#include <vector>

#include "model/scenario/document.hpp"
#include "model/scenario/scenario.hpp"

namespace seqplan {

struct Split {
  int ulysses = 1;
  int ring = 1;
  int tiling = 1;

  [[nodiscard]] Count ranks() const { return Count{ulysses} * ring * tiling; }
  [[nodiscard]] Entries settings() const {
    return {{"ulysses.degree", {Count{ulysses}}}, {"ring.degree", {Count{ring}}}, {"tiling.degree", {Count{tiling}}}};
  }
};

// Those of the most GPUs first. Besides all of the cluster, it tries every even part of it, and for each Ulysses
// degree the largest ring and the largest that is a power of two, whose shards fill a kernel's blocks.
// A tiling takes far longer to make than a ring, so it is tried only on all the GPUs that a Ulysses degree leaves, and
// only for a sparse mask or when the scenario names a `tiling` key.
std::vector<Split> splits_of(const Scenario& scenario);

// A key and the values to try, the plainest first.
struct Choice {
  std::string_view key;
  std::vector<Value> values;
};

// For a scenario whose degrees are set. A key that is pinned, or that cannot matter, has only its present value.
std::vector<Choice> choices_of(const Scenario& scenario);

}  // namespace seqplan
