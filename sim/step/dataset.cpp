#include "sim/step/dataset.hpp"

#include <algorithm>
#include <boost/math/distributions/students_t.hpp>
#include <cmath>
#include <deque>
#include <functional>
#include <numeric>
#include <optional>
#include <ranges>

#include "model/data/lengths.hpp"
#include "model/scenario/data_rules.hpp"
#include "sim/step/estimate.hpp"
#include "sim/step/stragglers.hpp"
#include "sim/step/worst_memory.hpp"

namespace seqplan {
namespace {

constexpr std::size_t most_shown_ranks = 16;

// A representative pack on an engine.
class TimedPack {
 public:
  TimedPack(Scenario scenario, Engine engine) : scenario_(std::move(scenario)), costs_(scenario_) {
    if (scenario_.workload.is_step()) {
      attention_ = timed_attention(scenario_, costs_, engine, Detail::expenses);
      timer_.emplace(step_.emplace(scenario_), attention_.costs, costs_, engine, Detail::expenses);
      return;
    }
    const Simulation simulation = simulate(scenario_, engine);
    whole_ = {.layer = end_of(simulation.timeline), .expenses = Expenses(simulation.ranks, simulation.timeline)};
    attention_.curves_used = simulation.curves_used;
    for (const Pass pass : passes_in(scenario_.workload)) {
      attention_.passes.at(static_cast<std::size_t>(pass)) =
          summary_of(scenario_.in_costliest_layer(), simulation.ranks, pass);
    }
  }

  // Both are null for kind attention.
  [[nodiscard]] const Step* step() const { return step_ ? &*step_ : nullptr; }
  SegmentTimer* timer() { return timer_ ? &*timer_ : nullptr; }
  [[nodiscard]] const TimedAttention& attention() const { return attention_; }

  std::vector<ScalableSegment> window(std::size_t stage, Pass pass, Place place) {
    std::vector<ScalableSegment> segments;
    const auto add = [&](const SegmentTime& time, Count repeats, bool blocks) {
      segments.push_back({real(repeats),
                          std::min(time.layer, time.expenses.time_of("attention") + time.expenses.time_of("indexer")),
                          &time, blocks});
    };
    if (!step_ || !timer_) {
      if (pass == Pass::forward) add(whole_, 1, true);
      return segments;
    }
    for (const auto& [segment, repeats] : step_->pass_window(step_->virtual_stages()[stage], pass, place))
      add(timer_->time_of(segment), repeats, segment.layer == nullptr || segment.layer != step_->overlapped_send());
    return segments;
  }

 private:
  Scenario scenario_;
  OperationCosts costs_;
  TimedAttention attention_;
  std::optional<Step> step_;
  std::optional<SegmentTimer> timer_;
  SegmentTime whole_;
};

UnevenSteps uneven_steps(const Scenario& scenario, const PackSample& sample, std::deque<TimedPack>& timed) {
  UnevenSteps steps{.sample = sample, .ranks = scenario.weight_copies(), .lockstep = ranks_in_lockstep(scenario)};
  const Step* step = timed.front().step();
  const std::vector<Stage> stages = step != nullptr ? step->virtual_stages() : std::vector<Stage>(1);
  if (step != nullptr) steps.empty.stages = scenario.parallel.pp;
  if (step != nullptr && step->overlapped_send() != nullptr)
    steps.empty.send = timed.front().timer()->time_of({step->overlapped_send()}).length();
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const auto same = static_cast<std::size_t>(std::ranges::find(stages, stages[index]) - stages.begin());
    steps.virtual_stages.push_back(same < index ? steps.virtual_stages[same] : steps.kinds.size());
    if (same < index) continue;
    ScalableStage& kind = steps.kinds.emplace_back();
    for (const Place place : places_in(sample)) {
      for (const Pass pass : {Pass::forward, Pass::backward}) {
        for (TimedPack& pack : timed) kind.window(pass, place).push_back(pack.window(index, pass, place));
      }
    }
  }
  return steps;
}

// Of the mean of steps that have been run evenly, and whose passes ended at `end` on average.
StepTime even_step(const UnevenSteps& steps, TimedPack& first, Seconds end) {
  std::vector<Expenses> kinds(steps.kinds.size());
  for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
    for (const ScalableWindow& window : steps.kinds[kind].windows) {
      for (const ScalableSegment& segment : window | std::views::join)
        kinds[kind].add(segment.time->expenses, segment.weight / real(std::ssize(steps.sample.steps)));
    }
  }
  if (first.step() == nullptr) return {.time = end, .expenses = kinds.front()};
  std::vector<const Expenses*> stages;
  stages.reserve(steps.virtual_stages.size());
  for (const std::size_t kind : steps.virtual_stages) stages.push_back(&kinds[kind]);
  return complete_step(*first.step(), *first.timer(), stages, end);
}

// Adds what the step holds to the spread's sums, and returns the time that a mean rank spends on padding.
Seconds add_contents(StepSpread& sums, UnevenSteps& steps, const SampledStep& step, const PackScale& scale) {
  Seconds padding;
  sums.micro_batches += real(std::ssize(step));
  for (const std::vector<SampledPack>& groups : step) {
    const Place place{&groups == &step.front(), &groups == &step.back()};
    for (const SampledPack& group : groups) {
      sums.attention_flops += scale.attention_flops(*group.pack);
      sums.index_flops += scale.sparse_flops(*group.pack, SparseAttention::Kind::index);
      if (group.work.padding == 0) continue;
      SampledPack unpadded = group;
      unpadded.work.tokens -= group.work.padding;
      padding +=
          (steps.time_of(group, place) - steps.time_of(unpadded, place)) * (group.work.ranks / real(steps.ranks));
    }
  }
  return padding;
}

std::vector<RankInStep> ranks_in(UnevenSteps& steps, const SampledStep& step, Count stride) {
  std::vector<RankInStep> ranks;
  for (Count rank = 0; rank < steps.ranks; rank += stride) ranks.push_back({rank});
  std::vector<Seconds> starts(steps.ranks / steps.lockstep);
  for (const std::vector<SampledPack>& groups : step) {
    const Place place{&groups == &step.front(), &groups == &step.back()};
    std::vector<Seconds> ends = starts;
    Count rank = 0;
    for (const SampledPack& group : groups) {
      const Count set = rank / steps.lockstep;
      const std::vector<Count>& documents = group.pack->documents;
      const Interval busy{starts[set], starts[set] + steps.time_of(group, place)};
      ends[set] = std::max(ends[set], busy.end);
      for (const Count end = rank + group.work.ranks; rank < end; rank += stride) {
        ranks[rank / stride].micro_batches.push_back(
            {busy, {}, group.work.ranks, std::ssize(documents), documents.empty() ? 0 : std::ranges::max(documents)});
      }
    }
    for (RankInStep& each : ranks)
      each.micro_batches.back().waits_until = place.is_last ? std::ranges::max(ends) : ends[each.rank / steps.lockstep];
    starts = std::move(ends);
  }
  return ranks;
}

std::vector<RankInStep> evenly_picked(std::vector<RankInStep> ranks) {
  if (ranks.size() <= most_shown_ranks) return ranks;
  std::ranges::stable_sort(ranks, std::greater<>(), [](const RankInStep& rank) {
    Seconds busy;
    for (const RankInStep::MicroBatch& each : rank.micro_batches) busy += each.busy.length();
    return busy;
  });
  std::vector<RankInStep> picked;
  picked.reserve(most_shown_ranks);
  for (std::size_t index = 0; index < most_shown_ranks; ++index)
    picked.push_back(ranks[index * (ranks.size() - 1) / (most_shown_ranks - 1)]);
  return picked;
}

Seconds quantile_of(const std::vector<Seconds>& sorted, double share) {
  const double at = share * real(std::ssize(sorted) - 1);
  const auto below = static_cast<std::size_t>(at);
  return sorted[below] + (sorted[static_cast<std::size_t>(std::ceil(at))] - sorted[below]) * (at - std::floor(at));
}

// The sample is drawn so that its mean step has the right tokens. So only what a step's tokens leave unexplained
// counts.
Seconds error_of(const std::vector<Seconds>& times, const std::vector<double>& tokens, Seconds mean) {
  const double count = real(std::ssize(times));
  // One step says nothing of the others.
  if (count < 2) return mean;
  const double mean_tokens = std::reduce(tokens.begin(), tokens.end()) / count;
  double squares = 0;
  for (std::size_t step = 0; step < times.size(); ++step)
    squares += std::pow((times[step] - mean * (tokens[step] / mean_tokens)).value(), 2);
  return Seconds(std::sqrt(squares / (count - 1) / count) * quantile(boost::math::students_t(count - 1), 0.9));
}

// The spread of the sampled steps says nothing of documents that are longer than any of theirs. Returns the attention
// FLOPs of those in a step of that many tokens.
Flops unsampled_flops(const Scenario& scenario, const std::vector<PackedStep>& packed, const PackScale& scale,
                      double tokens) {
  Count seen = 0;
  for (const Pack& pack : packed | std::views::join | std::views::join) {
    for (const Count length : pack.documents) seen = std::max(seen, length);
  }
  const LengthDistribution& lengths = *scenario.data.lengths;
  // A loader may have cut the longest. Lengths that the sample should have three times over are taken to be in it.
  const double longer = 3 * lengths.tokens() / (tokens * real(std::ssize(packed)));
  if (scenario.software.packing == Packing::concatenated && longer < real(lengths.documents()))
    seen =
        std::max(seen, lengths.length_at(std::min(real(lengths.documents()) - longer, real(lengths.documents() - 1))));
  Flops sum;
  for (const auto& [least, most, count] : lengths.bins()) {
    if (std::min(most, scenario.workload.seq_len) <= seen) continue;
    const Count first = std::max(least, seen + 1);
    const double documents = real(count) * real(most - first + 1) / real(most - least + 1);
    const Count length = (first + most) / 2;
    const Count piece = std::min(length, scenario.workload.seq_len);
    sum += scale.attention_flops({{piece}}) * (documents * real(length) / real(piece));
  }
  return sum * (tokens / lengths.tokens());
}

}  // namespace

DatasetTime time_dataset(const Scenario& scenario, Engine engine, int representatives) {
  return time_steps(scenario, sample_steps(scenario.data, packing_rules(scenario)), engine, representatives);
}

DatasetTime time_steps(const Scenario& scenario, const std::vector<PackedStep>& packed, Engine engine,
                       int representatives) {
  PackScale scale(scenario);
  const PackSample sample = sample_of(packed, scale, representatives);
  std::deque<TimedPack> timed;
  for (const SampledPack& each : sample.representatives) timed.emplace_back(with_pack(scenario, *each.pack), engine);
  UnevenSteps steps = uneven_steps(scenario, sample, timed);

  const double count = real(std::ssize(sample.steps));
  StepSpread spread;
  std::vector<Seconds>& times = spread.times;
  Seconds even;
  Seconds padding;
  for (const SampledStep& step : sample.steps) {
    times.push_back(steps.run(step));
    even += steps.run_evenly(step) / count;
    padding += add_contents(spread, steps, step, scale) / count;
  }
  std::vector<double> tokens(packed.size());
  std::ranges::transform(packed, tokens.begin(), [](const PackedStep& step) { return real(tokens_in(step)); });
  spread.tokens = std::reduce(tokens.begin(), tokens.end()) / count;
  spread.micro_batches /= count;
  spread.attention_flops = spread.attention_flops / count;
  spread.index_flops = spread.index_flops / count;

  StepTime mean = even_step(steps, timed.front(), even);
  const Seconds waiting = std::reduce(times.begin(), times.end()) / count - even;
  for (Seconds& time : times) time += mean.time - even;
  if (waiting > even * 1e-9) {
    // The wait is for other ranks' kernels, and is as uncertain as they are.
    const bool is_forward = includes(scenario.workload.pass, Pass::forward);
    const Basis attention = is_forward ? Basis::forward_attention : Basis::backward_attention;
    mean.expenses.add_idle("stragglers", Axis::dp, scenario.attention_kinds().empty() ? Basis::matrix : attention,
                           waiting);
    mean.time += waiting;
    spread.straggler_share = waiting / mean.time;
  }
  spread.padding_share = padding / mean.time;

  std::vector<Seconds> sorted = times;
  std::ranges::sort(sorted);
  spread.median = quantile_of(sorted, 0.5);
  spread.p95 = quantile_of(sorted, 0.95);
  spread.error = error_of(times, tokens, mean.time);
  if (spread.attention_flops > Flops()) {
    // One replica gets such a document, and the others wait for it.
    spread.error += mean.expenses.time_of("attention") * real(scenario.parallel.dp) *
                    (unsampled_flops(scenario, packed, scale, spread.tokens) / spread.attention_flops);
  }
  const SampledStep& middle = sample.steps[std::ranges::find(times, sorted[sorted.size() / 2]) - times.begin()];
  spread.shown =
      evenly_picked(ranks_in(steps, middle, scenario.batching.balance == Balance::dynamic_cp ? 1 : scenario.cp()));

  DatasetTime result{std::move(mean), std::move(spread), worst_memory(scenario, sample, scale),
                     timed.front().attention().passes};
  for (TimedPack& pack : timed) {
    result.curves_used.merge(CurvesUsed(pack.attention().curves_used));
    if (pack.timer() != nullptr) result.curves_used.merge(pack.timer()->curves_used());
  }
  return result;
}

Memory dataset_memory(const Scenario& scenario) {
  const std::vector<PackedStep> packed = sample_steps(scenario.data, packing_rules(scenario));
  PackScale scale(scenario);
  return worst_memory(scenario, sample_of(packed, scale, 1), scale);
}

Scenario representative_pack(const Scenario& scenario) {
  const std::vector<PackedStep> packed = sample_steps(scenario.data, packing_rules(scenario));
  PackScale scale(scenario);
  const PackSample sample = sample_of(packed, scale, usual_representatives);
  Scenario shown = with_pack(scenario, *sample.representatives.front().pack);
  if (shown.workload.trains())
    shown.workload.batch *= static_cast<int>(std::max<std::size_t>(1, packed.front().size()));
  return shown;
}

}  // namespace seqplan
