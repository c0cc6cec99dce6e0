#include "sim/step/stragglers.hpp"

#include <algorithm>
#include <cstdint>
#include <numeric>

namespace seqplan {
namespace {

WindowTime scaled(const ScalableSegment& segment, const PackWork& from, const PackWork& to) {
  const SegmentTime& time = *segment.time;
  const Seconds layer = segment.attention * (from.pairs > 0 ? to.pairs / from.pairs : 0) +
                        (time.layer - segment.attention) * (to.tokens / from.tokens);
  const Seconds blocking = std::max(layer, time.host);
  return {std::max(blocking, time.zero), blocking};
}

WindowTime slowest_in_each_layer(const ScalableWindow& window, const PackSample& sample,
                                 std::span<const SampledPack> groups) {
  WindowTime sum;
  for (std::size_t index = 0; !window.empty() && index < window.front().size(); ++index) {
    if (!window.front()[index].blocks) continue;
    WindowTime slowest;
    for (const SampledPack& group : groups) {
      // A group with nothing to do still takes part in the exchanges.
      const int like = std::max(0, group.like);
      const WindowTime own = scaled(window[like][index], sample.representatives[like].work, group.work);
      slowest = {std::max(slowest.length, own.length), std::max(slowest.blocking, own.blocking)};
    }
    sum.length += slowest.length * window.front()[index].repeats;
    sum.blocking += slowest.blocking * window.front()[index].repeats;
  }
  return sum;
}

WindowTime mean_of_ranks(ScalableWindow& window, const PackSample& sample, std::span<const SampledPack> groups) {
  if (window.empty()) return {};
  double ranks = 0;
  for (const SampledPack& group : groups) ranks += group.work.ranks;
  WindowTime sum;
  for (const SampledPack& group : groups) {
    const int like = std::max(0, group.like);
    for (ScalableSegment& segment : window[like]) {
      const WindowTime own = scaled(segment, sample.representatives[like].work, group.work);
      const double times = segment.repeats * group.work.ranks / ranks;
      if (own.length > Seconds()) segment.weight += own.length / segment.time->length() * times;
      if (!segment.blocks) continue;
      sum.length += own.length * times;
      sum.blocking += own.blocking * times;
    }
  }
  return sum;
}

template <class TimeWindow>
Seconds run_micro_batches(UnevenSteps& steps, const SampledStep& step, const TimeWindow& time_window) {
  Pipeline pipeline = steps.empty;
  std::vector<std::array<WindowTime, 2>> passes(steps.kinds.size());
  for (const std::vector<SampledPack>& groups : step) {
    const Place place{&groups == &step.front(), &groups == &step.back()};
    std::ranges::transform(steps.kinds, passes.begin(), [&](ScalableStage& kind) {
      return std::array{time_window(kind.window(Pass::forward, place), groups),
                        time_window(kind.window(Pass::backward, place), groups)};
    });
    pipeline.list.emplace_back();
    for (const std::size_t kind : steps.virtual_stages) add_stage(pipeline, place, passes[kind]);
  }
  return step.empty() ? Seconds() : run_pipeline(pipeline);
}

}  // namespace

Count ranks_in_lockstep(const Scenario& scenario) {
  const Count all = scenario.weight_copies();
  // Each micro-batch forms new groups, which have to wait for all their members.
  if (scenario.batching.balance == Balance::dynamic_cp) return all;
  if (!scenario.workload.is_step()) return scenario.cp();
  const Parallel& parallel = scenario.parallel;
  Count ranks = std::lcm(scenario.cp(), ceil_div(Count{parallel.ep} * parallel.expert_tp_in_force(), parallel.tp));
  if (exchanges_each_micro_batch(parallel)) ranks = std::lcm(ranks, scenario.zero_group());
  return all % ranks == 0 ? ranks : all;
}

std::vector<Place> places_in(const PackSample& sample) {
  const auto has = [&](std::size_t least, std::size_t most) {
    return std::ranges::any_of(sample.steps,
                               [&](const SampledStep& step) { return least <= step.size() && step.size() <= most; });
  };
  std::vector<Place> places;
  if (has(1, 1)) places.push_back({true, true});
  if (has(2, SIZE_MAX)) places.insert(places.end(), {{true, false}, {false, true}});
  if (has(3, SIZE_MAX)) places.emplace_back();
  return places;
}

std::span<const SampledPack> UnevenSteps::in_lockstep_with(std::span<const SampledPack> groups, Count rank) const {
  // Unless all are in lockstep, the groups have one size.
  const std::size_t each = groups.size() * lockstep / ranks;
  return groups.subspan(rank / lockstep * each, each);
}

Seconds UnevenSteps::run(const SampledStep& step) {
  Seconds end;
  for (Count first = 0; first < ranks; first += lockstep) {
    end = std::max(end, run_micro_batches(*this, step, [&](const ScalableWindow& window, const auto& groups) {
                     return slowest_in_each_layer(window, sample, in_lockstep_with(groups, first));
                   }));
  }
  return end;
}

Seconds UnevenSteps::run_evenly(const SampledStep& step) {
  return run_micro_batches(
      *this, step, [&](ScalableWindow& window, const auto& groups) { return mean_of_ranks(window, sample, groups); });
}

Seconds UnevenSteps::time_of(const SampledPack& pack, Place place) {
  Seconds sum;
  for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
    const double stages = real(std::ranges::count(virtual_stages, kind));
    for (const Pass pass : {Pass::forward, Pass::backward})
      sum += slowest_in_each_layer(kinds[kind].window(pass, place), sample, {&pack, 1}).length * stages;
  }
  return sum / empty.stages;
}

}  // namespace seqplan
