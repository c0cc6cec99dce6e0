// Lower bounds on a layout's time, from the cheapest to the tightest. The search times a layout in full only if none
// of them rules it out.
//
// Most are bounds on attention, around which the step's own operations are timed as usual. For kind attention, the
// buffers of such costs take in the inputs and outputs too.
//
// A dataset is timed as its mean pack, times its imbalance. That is an estimate, and so are its bounds.
#pragma once

#include <optional>

#include "sim/planner/imbalance.hpp"
#include "sim/planner/splits.hpp"
#include "sim/step/estimate.hpp"
#include "sim/step/step_cache.hpp"

namespace seqplan {

struct OneRank {
  // Its kernels back to back. Other placements only change exchanges, and merged QKV, round-robin and inner rings only
  // add kernels, so it holds for them too.
  AttentionCosts kernels;
  // With its host, its buffers and its exchanges, as if no peer were ever late and the links carried nothing else.
  AttentionCosts alone;
};

// Each `layout` is the job with a layout applied. It is for one thread.
class Bounds {
 public:
  struct Timed {
    Seconds time;
    bool is_bound = false;  // Detail::time would give more
  };

  explicit Bounds(const Scenario& job);

  // All pairs and GEMMs at the best rate that their kernels reach, spread evenly, with a pipeline's bubble.
  [[nodiscard]] Seconds even_share(const Split& split) const;
  // How much longer than its stages' mean work the split's pipeline takes, at least.
  [[nodiscard]] double least_bubble(const Split& split) const;
  // The times here are for batch x seq_len tokens. A mean step over a dataset has at least this share of them.
  [[nodiscard]] double share_of_tokens(const Split& split) const {
    return imbalance_ ? imbalance_->share_of_tokens(split, may_interleave_) : 1;
  }
  // A rank's share of the pairs at the kernel's best rate. It holds for every option.
  [[nodiscard]] AttentionCosts pairs_at_best_rate(const Scenario& layout) const;
  // Of the last rank, which has the most causal work.
  [[nodiscard]] OneRank one_rank(const Scenario& layout) const;
  // No bound: from the analytical engine.
  [[nodiscard]] AttentionCosts in_full(const Scenario& layout) const;

  // In training: the busiest stage's layers, and the way of one micro-batch to it and back, with no exchange of ZeRO.
  Seconds busiest_stage(const Scenario& layout, const AttentionCosts& attention);
  // The whole step. Detail::time needs attention from in_full().
  Timed time_with(const Scenario& layout, const AttentionCosts& attention, Detail detail = Detail::bound);
  Memory memory_with(const Scenario& layout, const AttentionCosts& attention);

  // The effort so far, in operations of a schedule. Other work counts as the operations that take as long.
  [[nodiscard]] Count spent() const { return spent_; }
  void spend(Count effort) { spent_ += effort; }
  [[nodiscard]] const OperationCosts& costs() const { return costs_; }

  // Returns the layout itself, or with the mean pack in place of its dataset.
  [[nodiscard]] Scenario with_one_pack(const Scenario& layout) const;

 private:
  // Returns a micro-batch's time for ZeRO's exchanges and the host's calls, which no tokens change, over its kernels'.
  double fixed_share(const Scenario& layout, const AttentionCosts& attention);
  // Most pairs lie in long documents, so all run at the rate of the mean pack's longest, in a group of its own.
  [[nodiscard]] AttentionCosts in_dynamic_groups(const Scenario& layout) const;

  Workload workload_;
  OperationCosts costs_;
  bool may_interleave_;
  Seconds on_one_gpu_;
  std::optional<Imbalance> imbalance_;
  StepCache steps_;
  Count spent_ = 0;
};

}  // namespace seqplan
