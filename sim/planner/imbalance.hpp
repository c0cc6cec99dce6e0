// How much longer steps over a dataset take than steps of its mean pack, going by FLOPs and a least time for a
// micro-batch. It is quick enough for the search to ask of every layout, and the engines then time those that it lists.
#pragma once

#include <map>
#include <mutex>
#include <tuple>
#include <vector>

#include "sim/planner/splits.hpp"
#include "sim/step/pack_work.hpp"

namespace seqplan {

class Imbalance {
 public:
  explicit Imbalance(const Scenario& job);

  [[nodiscard]] const MeanPack& mean_pack() const { return mean_pack_; }
  // Returns the ratio of the two times, for equally many tokens. However empty, a micro-batch takes `fixed_share`
  // of the mean pack's kernels' time. Several may run at once.
  [[nodiscard]] double of(const Scenario& layout, double fixed_share = 0) const;
  // Returns a mean step's tokens over batch x seq_len: of whole documents, or of packs that are not full.
  [[nodiscard]] double share_of_tokens(const Split& split, bool may_interleave) const;

 private:
  MeanPack mean_pack_;
  double counted_documents_ = 0;  // in batch x seq_len tokens, where the batch counts them
  double filled_ = 1;             // of a pack, where the loader packs ahead
  mutable std::mutex mutex_;
  mutable std::map<PackingRules, std::vector<PackedStep>> packed_;
  // By the packing, the ranks in lockstep, the stages, the virtual stages and the fixed share.
  mutable std::map<std::tuple<PackingRules, Count, int, int, double>, double> ratios_;
};

}  // namespace seqplan
