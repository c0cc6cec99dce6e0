// Several ways to run a job, each planned afresh: which is the cheapest, and at what prices that changes.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sim/bill.hpp"
#include "sim/plan.hpp"

namespace seqplan {

struct BreakEven {
  std::size_t with = 0;
  double per_gpu_hour = 0;
  std::optional<double> per_node;  // of one that is bought, unless its power alone costs more
};

struct ComparedOption {
  Planning planning;
  std::string refusal;                  // why its pinned keys allow no layout at all
  std::optional<Bill> bill;             // if a layout is acceptable
  std::optional<BreakEven> break_even;  // with the cheapest of the others that have a price
  std::optional<BreakEven> against_baseline;
  // Its GPU-hour may cost this many times the baseline's, for the same cost of the work. It needs no prices.
  double price_ratio = 0;

  [[nodiscard]] const Plan& best() const { return planning.first(); }
};

struct Comparison {
  std::vector<ComparedOption> options;
  // For the same work, among those that have a bill.
  std::optional<std::size_t> baseline;  // the first
  std::optional<std::size_t> fastest;
  std::optional<std::size_t> cheapest;  // of those with a price
};

// One engine predicts them all. Throws InputError if their workloads are of different kinds.
Comparison compare(const std::vector<Scenario>& scenarios, const Goal& goal, std::optional<Engine> engine);

}  // namespace seqplan
