// Lower bounds on a layout's time, from the cheapest to the tightest. The search times a layout in full only if none
// of them rules it out.
//
// Most are bounds on attention, from which the step is then put together as usual. For kind attention, the buffers of
// such costs take in the inputs and outputs too.
#pragma once

#include "sim/planner/splits.hpp"
#include "sim/predict.hpp"
#include "sim/step/layers.hpp"

namespace seqplan {

// All pairs and matrix products at the best rate that their kernels reach, spread evenly, with a pipeline's bubble.
class EvenShare {
 public:
  explicit EvenShare(Scenario scenario);

  [[nodiscard]] Seconds time_of(const Split& split) const;

 private:
  Workload workload_;
  Seconds on_one_gpu_;
};

// A rank's share of the pairs at the kernel's best rate. It holds for every option.
AttentionCosts pairs_at_best_rate(const Scenario& scenario);

struct OneRank {
  // Its kernels back to back. Other placements only change exchanges, and merged QKV, round-robin and inner rings only
  // add kernels, so it holds for them too.
  AttentionCosts kernels;
  // With its host, its buffers and its exchanges, as if no peer were ever late and the links carried nothing else.
  AttentionCosts alone;
};

// Of the last rank, which has the most causal work.
OneRank one_rank_of(const Scenario& scenario);

// No bound: from the analytical engine.
AttentionCosts attention_in_full(const Scenario& scenario);

Seconds time_with(const Scenario& scenario, const AttentionCosts& attention);
Bytes peak_with(const Scenario& scenario, const AttentionCosts& attention);

}  // namespace seqplan
