// The ways to deal a job out over GPUs: every value of each degree that the scenario does not pin.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "model/scenario/scenario.hpp"

namespace seqplan {

// All that a layout needs to fix the size of each rank's attention.
struct Split {
  int tp = 1;
  int pp = 1;
  int dp = 1;
  int cfg = 1;
  int ulysses = 1;
  int ring = 1;
  int tiling = 1;
  int micro_batch = 1;
  int dcp = 1;
  // One that people would try: its parts are even, or it takes all the GPUs that the other degrees leave.
  bool usual = true;
  std::optional<Count> token_budget;  // of a dataset, in place of the micro-batch

  static Split of(const Layout& layout);
  void apply_to(Layout& layout) const;

  [[nodiscard]] Count gpus() const { return Count{tp} * pp * dp * cfg * ulysses * ring * tiling; }
  bool operator==(const Split&) const = default;
};

// In GPUs.
struct SizeRange {
  Count least = 1;
  Count most = 1;
};

struct Splits {
  std::vector<Split> all;  // the fewest GPUs first, and then the plainest
  bool complete = true;    // none was left out for being unusual
};

// Returns the splits over `size` GPUs that the pinned keys allow. A tiling is slow to make, so it is tried only on all
// the GPUs that the other degrees leave, and only for a sparse mask or when the scenario names a `tiling` key.
Splits splits_of(const Scenario& scenario, SizeRange size, bool with_unusual);

// Whether the user gave that layout key, so that `plan` does not choose it.
bool is_pinned(const Scenario& scenario, std::string_view key);

std::vector<int> divisors(int whole);

}  // namespace seqplan
