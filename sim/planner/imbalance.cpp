#include "sim/planner/imbalance.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "model/data/lengths.hpp"
#include "model/scenario/data_rules.hpp"
#include "sim/step/stragglers.hpp"

namespace seqplan {
namespace {

// Large steps differ little from each other, so a few are enough.
Data fewer_steps(const Job& job) {
  constexpr double enough_documents = 8'000;
  Data data = job.data;
  const double each =
      real(job.workload.seq_len) * job.workload.batch * real(data.lengths->documents()) / data.lengths->tokens();
  data.steps = static_cast<int>(std::min<double>(data.steps, std::max(2.0, std::ceil(enough_documents / each))));
  return data;
}

// Only the padding depends on how a replica splits a pack, so layouts that differ in that share their packs.
Scenario on_one_gpu_each(Scenario layout) {
  layout.parallel.tp = 1;
  if (layout.batching.balance == Balance::dynamic_cp) return layout;
  if (std::optional<Count>& budget = layout.batching.token_budget) {
    *budget *= layout.cp();
  } else if (!layout.workload.is_step()) {
    budget = packs_in_micro_batch(layout) * layout.workload.seq_len;
  }
  layout.ulysses = {};
  layout.ring = {};
  layout.tiling = {};
  return layout;
}

double ratio_to_mean_pack(const Scenario& layout, const Scenario& mean, const std::vector<PackedStep>& packed,
                          Count lockstep, double fixed_share) {
  PackScale scale(layout);
  const PackSample sample = sample_of(packed, scale, 1);
  const auto time_of = [&](const PackWork& work) {
    return Seconds(work.pairs + work.tokens * scale.pairs_for_a_token());
  };
  const Seconds usual = time_of(scale.work_of({mean.mask.documents, static_cast<int>(mean.cp())}));
  std::vector<SegmentTime> times;
  times.reserve(sample.representatives.size());
  for (const SampledPack& each : sample.representatives)
    times.push_back({.layer = time_of(each.work), .zero = usual * fixed_share});

  const Parallel parallel = layout.workload.is_step() ? layout.parallel : Parallel{};
  UnevenSteps steps{
      sample,        std::vector<ScalableStage>(1), std::vector<std::size_t>(parallel.all_virtual_stages()),
      {parallel.pp}, layout.weight_copies(),        lockstep};
  for (const Place place : places_in(sample)) {
    for (const auto& [pass, share] : {std::pair{Pass::forward, 1.0 / 3}, {Pass::backward, 2.0 / 3}}) {
      for (std::size_t index = 0; index < times.size(); ++index) {
        steps.kinds.front()
            .window(pass, place)
            .push_back({{share, Seconds(sample.representatives[index].work.pairs), &times[index]}});
      }
    }
  }
  Seconds sum;
  for (const SampledStep& step : sample.steps) sum += steps.run(step);
  const double turns = real(passes_of(mean)) * parallel.virtual_stages + parallel.pp - 1;
  const Seconds each = usual * std::max(1.0, fixed_share);
  double tokens = 0;
  for (const PackedStep& step : packed) tokens += real(tokens_in(step));
  return sum / tokens * real(layout.workload.seq_len * layout.workload.batch) / (each * turns);
}

}  // namespace

Imbalance::Imbalance(const Scenario& job) : mean_pack_(job) {
  const Workload& workload = job.workload;
  const PackingRules rules = packing_rules(on_one_gpu_each(job));
  if (rules.step_documents > 0) counted_documents_ = documents_in_step(job.data, workload.seq_len, workload.batch);
  if (!rules.packs_ahead()) return;
  const std::vector<PackedStep> steps = sample_steps(fewer_steps(job), rules);
  Count tokens = 0;
  for (const PackedStep& step : steps) tokens += tokens_in(step);
  filled_ = real(tokens) / real(std::ssize(steps)) / real(workload.seq_len * workload.batch);
}

double Imbalance::share_of_tokens(const Split& split, bool may_interleave) const {
  if (counted_documents_ == 0) return filled_;
  const Count plain = nearest_batch(counted_documents_, split.dp);
  const Count interleaved = nearest_batch(counted_documents_, Count{split.dp} * split.pp);
  return real(may_interleave ? std::min(plain, interleaved) : plain) / counted_documents_;
}

double Imbalance::of(const Scenario& layout, double fixed_share) const {
  // In quarters, so that layouts share their ratios. Above 2, little but the number of micro-batches counts.
  fixed_share = std::round(std::min(fixed_share, 2.0) * 4) / 4;
  const Scenario simple = on_one_gpu_each(layout);
  const Count lockstep = ranks_in_lockstep(layout) * simple.cp() / layout.cp();
  const PackingRules rules = packing_rules(simple);
  const std::scoped_lock lock(mutex_);
  const auto [ratio, is_new] =
      ratios_.try_emplace({rules, lockstep, layout.parallel.pp, layout.parallel.virtual_stages, fixed_share});
  if (is_new) {
    std::vector<PackedStep>& packed = packed_[rules];
    if (packed.empty()) packed = sample_steps(fewer_steps(layout), rules);
    ratio->second = ratio_to_mean_pack(simple, mean_pack_.in(simple), packed, lockstep, fixed_share);
  }
  return ratio->second;
}

}  // namespace seqplan
