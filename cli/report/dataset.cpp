#include "cli/report/dataset.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <map>

#include "model/base/text.hpp"
#include "model/data/lengths.hpp"
#include "model/scenario/data_rules.hpp"
#include "sim/step/stragglers.hpp"

namespace seqplan {
namespace {

std::string waiting_rule(const Scenario& scenario) {
  const Count lockstep = ranks_in_lockstep(scenario);
  if (scenario.weight_copies() == scenario.cp() && scenario.batching.balance != Balance::dynamic_cp)
    return "There is one replica, so none waits for another.";
  if (scenario.batching.balance == Balance::dynamic_cp) return "The groups wait for each other in every micro-batch.";
  if (lockstep == scenario.cp()) return "The replicas wait for each other once a step.";
  if (lockstep == scenario.weight_copies()) return "The replicas wait for each other in every layer.";
  return fmt::format("Groups of {} replicas wait for each other in every layer, and all once a step.",
                     lockstep / scenario.cp());
}

// By the power of two that their length rounds up to: the documents, their tokens and their causal pairs.
using LengthSums = std::map<Count, std::array<double, 3>>;

LengthSums sums_by_length(const Job& job) {
  LengthSums sums;
  const Count longest = job.workload.seq_len;
  const auto add = [&](Count length, double count) {
    if (length == 0 || count == 0) return;
    auto& sum = sums[std::min(longest, static_cast<Count>(std::bit_ceil(static_cast<std::uint64_t>(length))))];
    sum = {sum[0] + count, sum[1] + count * real(length), sum[2] + count * real(length) * real(length + 1) / 2};
  };
  for (const LengthDistribution::Bin& bin : job.data.lengths->bins()) {
    const Count points = std::min<Count>(32, bin.most - bin.least + 1);
    for (Count index = 0; index < points; ++index) {
      const Range part = part_of({bin.least, bin.most + 1}, index, points);
      const Count length = (part.begin + part.end - 1) / 2;
      const double count = real(bin.count) * real(part.size()) / real(bin.most - bin.least + 1);
      const Count whole_packs = length / longest;
      add(longest, count * real(whole_packs));
      add(length % longest, count);
    }
  }
  return sums;
}

Chart lengths_chart(const Job& job) {
  const LengthSums sums = sums_by_length(job);
  Plot plot{.x = {"document length, rounded up to a power of two", Unit::tokens, true},
            .y = {"share", Unit::fraction},
            .series = {{"documents", {}, true}, {"tokens", {}, true}, {"attention work", {}, true}}};
  for (std::size_t index = 0; index < plot.series.size(); ++index) {
    double total = 0;
    for (const auto& [length, sum] : sums) total += sum.at(index);
    for (const auto& [length, sum] : sums) plot.series[index].points.push_back({real(length), sum.at(index) / total});
  }
  std::string caption = "After documents are cut to the length of a pack. The work is that of full attention.";
  double documents = 0;
  double work = 0;
  for (std::size_t at = sums.size() - 1; at > 0; --at) {
    documents += plot.series.front().points[at].y;
    work += plot.series.back().points[at].y;
    if (work < 0.8) continue;
    caption +=
        fmt::format(" Those above {} tokens are {} of the documents, and hold {} of the work.",
                    with_commas(std::llround(plot.series.front().points[at - 1].x)), percent(documents), percent(work));
    break;
  }
  return {"lengths", "Document lengths and their share of the work", caption, std::move(plot)};
}

std::string contents_of(const RankInStep::MicroBatch& batch) {
  if (batch.documents == 0) return "no documents";
  return fmt::format("{} of up to {} tokens on {}", counted(batch.documents, "document"), with_commas(batch.longest),
                     counted(batch.ranks, "rank"));
}

Chart step_chart(const Scenario& scenario, const StepSpread& steps) {
  const bool by_rank = scenario.batching.balance == Balance::dynamic_cp;
  Lanes lanes;
  for (const RankInStep& rank : steps.shown) {
    Lanes::Lane& lane = lanes.lanes.emplace_back(Lanes::Lane{
        by_rank ? fmt::format("rank {}", rank.rank) : fmt::format("replica {}", rank.rank / scenario.cp())});
    for (const RankInStep::MicroBatch& batch : rank.micro_batches) {
      const Interval busy = batch.busy;
      if (busy.end > busy.start)
        lane.stretches.push_back({busy.start.value(), busy.end.value(), Lanes::Kind::micro_batch, contents_of(batch)});
      if (batch.waits_until > busy.end)
        lane.stretches.push_back({busy.end.value(), batch.waits_until.value(), Lanes::Kind::waiting, "waiting"});
    }
  }
  const Count all = by_rank ? scenario.weight_copies() : scenario.parallel.dp;
  std::string caption = "The median step. " + waiting_rule(scenario);
  if (std::ssize(lanes.lanes) < all)
    caption += fmt::format(" It shows {} of {}, from the busiest to the least busy.", lanes.lanes.size(), all);
  if (scenario.workload.trains()) {
    caption +=
        fmt::format(" A micro-batch's passes and its waiting are each drawn in one piece, and the update {} left out.",
                    scenario.parallel.pp > 1 ? "and the pipeline bubble are" : "is");
  }
  return {"stragglers", "One step's micro-batches and waiting", caption, std::move(lanes)};
}

}  // namespace

std::string_view name_for_people(Balance balance) {
  constexpr std::array<std::string_view, 3> names{"packs in arrival order", "balanced packs", "dynamic CP"};
  return names.at(static_cast<std::size_t>(balance));
}

Table steps_table(const Scenario& scenario, const Prediction& prediction) {
  const StepSpread& steps = prediction.steps.value();
  return {
      .rows = {{"median step", to_text(steps.median),
                steps.times.size() == 1 ? "of only one sampled step"
                                        : fmt::format("of {} sampled; their mean is good to about {}",
                                                      steps.times.size(), percent(steps.error / prediction.time()))},
               {"p95 step", to_text(steps.p95), ""},
               {"stragglers", to_text(prediction.time() * steps.straggler_share),
                fmt::format("{} of the mean step. {}", percent(steps.straggler_share), waiting_rule(scenario))},
               {"padding", to_text(prediction.time() * steps.padding_share), percent(steps.padding_share)},
               {"token budget", with_commas(token_budget(scenario)),
                fmt::format("for a rank, in each of a step's {:.3g} micro-batches", steps.micro_batches)}},
      .right_aligned = {1},
      .title = "Steps over the dataset"};
}

std::string balancing_sentence(const Plan& plan) {
  const OtherBalance& other = plan.other_balance.value();
  std::string where = other.is_planned ? "in their best layout" : "in the same layout";
  if (other.gpus != plan.result.gpus) where = "on " + counted(other.gpus, "GPU");
  const bool is_balanced = other.balance == Balance::arrival;
  // In GPU time for a token, since the two may differ in their GPUs and in how full their packs are.
  const double ratio = real(plan.result.gpus) / plan.result.tokens_per_s / (real(other.gpus) / other.tokens_per_s);
  const double saving = 1 - (is_balanced ? ratio : 1 / ratio);
  constexpr double slight = 0.02;
  if (saving < slight) return "Balancing makes little difference to this job.";
  if (is_balanced) {
    return fmt::format("With {} it saves {} of the GPU time: packs in arrival order take {} {}.",
                       name_for_people(plan.scenario.batching.balance), percent(saving), to_text(other.time), where);
  }
  const Software& software = plan.scenario.software;
  const bool has_it = software.framework->supports(fmt::format("balance-{}", name_of(other.balance)));
  return fmt::format("With {} it would save {} of the GPU time, and take {} {}{}.", name_for_people(other.balance),
                     percent(saving), to_text(other.time), where,
                     has_it ? "" : fmt::format(", but {} has none", software.preset));
}

std::vector<Chart> dataset_charts(const Scenario& scenario, const Prediction& prediction) {
  if (!prediction.steps) return {};
  return {lengths_chart(scenario), step_chart(scenario, *prediction.steps)};
}

}  // namespace seqplan
