#include "sim/planner/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <ranges>
#include <utility>

#include "model/base/error.hpp"
#include "model/base/parallel.hpp"
#include "model/base/text.hpp"
#include "model/base/watcher.hpp"
#include "model/scenario/data_rules.hpp"
#include "model/scenario/load.hpp"
#include "sim/advice/close_call.hpp"
#include "sim/planner/frameworks.hpp"
#include "sim/planner/server_search.hpp"

namespace seqplan {
namespace {

// The search always looks for this many, so that a shorter list is the start of the usual one.
constexpr int usual_top = 10;

// In operations, over the whole list.
constexpr Count largest_for_event_ranking = 300'000;
// An operation costs the event engine more in a large group, and the search itself is quick.
constexpr Count most_gpus_for_that = 64;
constexpr Count largest_on_more_gpus = 20'000;

// Equal for scores that differ only by rounding, so that a stable sort keeps the plainer layout first.
Score rounded(Score score) {
  score.value = std::round(std::log(score.value) * 1e8);
  return score;
}

Plan plan_of(const Scenario& job, const Candidate& candidate) {
  Plan result{.scenario = candidate.applied_to(job)};
  result.settings = layout_settings(result.scenario);
  if (job.open_frameworks)
    result.settings.insert(result.settings.begin(), {"software.preset", {result.scenario.software.preset}});
  if (job.workload.serves() && result.scenario.gpus_used() > job.cluster.gpus())
    result.scenario.cluster.nodes = static_cast<int>(ceil_div(result.scenario.gpus_used(), job.cluster.gpus_per_node));
  // So that the notes are those of `predict` with these settings.
  for (const Entry& setting : result.settings) result.scenario.given.try_emplace(setting.key, set_origin);
  return result;
}

[[noreturn]] void refuse(const Scenario& scenario, const Findings& found) {
  if (std::ranges::any_of(found.rejected,
                          [](const Rejection& each) { return each.reason.kind == Reason::Kind::too_large_to_time; })) {
    throw InputError(
        fmt::format("{}: every layout that the pinned keys allow has over {} operations to time; lower ring.degree",
                    scenario.file, with_commas(largest_schedule)));
  }
  // With no split at all, the pinned degrees alone are at fault.
  const std::vector<Conflict> conflicts = found.conflicts.empty() ? layout_conflicts(scenario) : found.conflicts;
  std::vector<Mistake> mistakes;
  mistakes.reserve(conflicts.size());
  for (const Conflict& conflict : conflicts) mistakes.push_back(mistake_of(scenario, conflict));
  if (mistakes.empty()) mistakes.push_back({scenario.file, "the pinned keys allow no layout on this cluster"});
  throw InputError(mistakes);
}

Engine engine_for(const std::vector<Plan>& plans) {
  Count operations = 0;
  for (const Plan& each : plans) {
    if (default_engine(each.scenario) != Engine::event) return Engine::analytical;
    operations += operations_to_time(each.scenario, Engine::event);
  }
  const bool is_large =
      std::ranges::any_of(plans, [](const Plan& each) { return each.scenario.gpus_used() > most_gpus_for_that; });
  return operations <= (is_large ? largest_on_more_gpus : largest_for_event_ranking) ? Engine::event
                                                                                     : Engine::analytical;
}

void predict_all(std::vector<Plan>& plans, Engine engine) {
  const Progress progress("ranking the list", std::ssize(plans));
  std::atomic<Count> done = 0;
  for_each_in_parallel(plans.size(), [&](std::size_t index) {
    plans[index].result = predict(plans[index].scenario, engine);
    progress.reached(++done);
  });
}

void sort_and_drop_misses(Planning& planning) {
  std::vector<Plan>& plans = planning.plans;
  std::ranges::stable_sort(plans, {}, [&](const Plan& each) { return rounded(planning.score_of(each)); });
  if (plans.empty()) return;
  if (!planning.score_of(plans.front()).is_acceptable()) {
    planning.nearest_miss = plans.front();
    planning.gap.reset();
  }
  for (; !plans.empty() && !planning.score_of(plans.back()).is_acceptable(); plans.pop_back()) {
    const Memory& memory = plans.back().result.memory;
    Reason reason{memory.peak > memory.usable ? Reason::Kind::too_big : Reason::Kind::too_big_for_host};
    if (memory.leaves_reserve())
      reason = {plans.back().result.serving ? Reason::Kind::misses_limit : Reason::Kind::too_late};
    ++planning.rejected[reason.text()];
  }
}

// The analytical engine misses some contention, so the best split's plainest options get a second hearing.
void hear_plainest(std::vector<Plan>& plans, const Scenario& job, const Findings& found, const Planning& planning) {
  const std::optional<Candidate>& plainest = found.plainest_of_best;
  const bool lists_options =
      std::ranges::count_if(found.ranked, [&](const Candidate& each) {
        return each.split == found.ranked[0].split && each.framework == found.ranked[0].framework;
      }) > 1;
  if (!plainest || lists_options || !found.ranked.front().score.beats(plainest->score)) return;
  if (!plainest->score.beats(planning.score_of(plans.front()))) return;
  Plan other = plan_of(job, *plainest);
  other.result = predict(other.scenario, Engine::event);
  if (planning.score_of(other).beats(planning.score_of(plans.front()))) plans.front() = std::move(other);
}

// Where the framework has none, it is the one that any layout could have.
Balance balancing_of(const Framework& framework) {
  const bool is_only_dynamic = framework.supports("balance-dynamic-cp") && !framework.supports("balance-balanced");
  return is_only_dynamic ? Balance::dynamic_cp : Balance::balanced;
}

// Packs in arrival order are set against the best way to balance them, and any other plan against arrival order.
void weigh_balancing(std::vector<Plan>& plans) {
  if (plans.empty() || !plans.front().scenario.data.lengths) return;
  Plan& best = plans.front();
  const auto is_in_order = [](const Plan& plan) { return plan.scenario.batching.balance == Balance::arrival; };
  // Another framework's plan would differ in more than its balancing.
  const auto rival = std::ranges::find_if(plans, [&](const Plan& plan) {
    return is_in_order(plan) != is_in_order(best) && plan.scenario.software.preset == best.scenario.software.preset;
  });
  if (rival != plans.end()) {
    const Prediction& result = rival->result;
    best.other_balance = {rival->scenario.batching.balance, result.time(), result.tokens_per_s, result.gpus, true};
    return;
  }
  Scenario other = best.scenario;
  other.batching.balance = is_in_order(best) ? balancing_of(*other.software.framework) : Balance::arrival;
  if (!layout_conflicts(other).empty()) return;
  const PackingRules own = packing_rules(best.scenario);
  const PackingRules rules = packing_rules(other);
  // A loader that packs ahead may cut documents, so its own steps are balanced.
  const std::vector<PackedStep> steps =
      own.packs_ahead() ? pack_steps(sample_documents(other.data, own), rules) : sample_steps(other.data, rules);
  const DatasetTime timed = time_steps(other, steps, best.result.engine);
  best.other_balance = {other.batching.balance, timed.mean.time, timed.spread.tokens / timed.mean.time.value(),
                        best.result.gpus};
}

}  // namespace

Score Planning::score_of(const Plan& plan) const {
  const Prediction& result = plan.result;
  if (result.serving)
    return serving_score(plan.scenario.serving, goal, *result.serving, result.gpus, result.memory.overflow());
  const Workload& workload = plan.scenario.workload;
  return goal.score(result.time(), result.gpus, result.memory.overflow(),
                    result.steps ? result.steps->tokens / real(workload.seq_len * workload.batch) : 1);
}

bool Planning::is_close_call(std::size_t index) const {
  const auto is_close = [&](const Plan& other) {
    return too_close_to_call(plans.front().result, score_of(plans.front()).value, other.result, score_of(other).value);
  };
  return index > 0 ? is_close(plans[index]) : std::ranges::any_of(plans | std::views::drop(1), is_close);
}

Planning ranked(const Scenario& scenario, const Findings& found, const Goal& goal, std::optional<Engine> engine) {
  Planning planning{.goal = goal, .exhaustive = found.proved, .gap = found.gap};
  std::map<Reason::Kind, Count> of_kind;
  for (const auto& [split, reason] : found.rejected)
    ++(reason.kind == Reason::Kind::conflict ? planning.rejected[reason.rule] : of_kind[reason.kind]);
  for (const auto& [kind, count] : of_kind) planning.rejected[Reason{kind}.text()] += count;
  if (found.ranked.empty()) {
    if (!found.nearest_miss) refuse(scenario, found);
    Plan& miss = planning.nearest_miss.emplace(plan_of(scenario, *found.nearest_miss));
    // Under another engine, one that misses the time limit might just meet it.
    const bool fits = found.nearest_miss->score.overflow == Bytes();
    miss.result = predict(miss.scenario, engine.value_or(fits ? Engine::analytical : default_engine(miss.scenario)));
    if (planning.score_of(miss).is_acceptable()) planning.plans = {*std::exchange(planning.nearest_miss, {})};
    return planning;
  }
  std::vector<Plan>& plans = planning.plans;
  for (const Candidate& candidate : found.ranked) plans.push_back(plan_of(scenario, candidate));
  const Engine used = engine.value_or(engine_for(plans));
  predict_all(plans, used);
  if (used == Engine::event && !scenario.data.lengths) hear_plainest(plans, scenario, found, planning);
  sort_and_drop_misses(planning);
  weigh_balancing(plans);
  for (; std::ssize(plans) > goal.top; plans.pop_back()) ++planning.rejected[Reason::outranked(goal).text()];
  return planning;
}

void rank_again(Planning& planning, Engine engine) {
  if (planning.first().result.engine == engine) return;
  if (planning.nearest_miss) planning.plans = {*std::exchange(planning.nearest_miss, {})};
  predict_all(planning.plans, engine);
  sort_and_drop_misses(planning);
  weigh_balancing(planning.plans);
}

Planning plan(const Scenario& scenario, const Goal& goal, std::optional<Engine> engine) {
  Goal longer = goal;
  longer.top = std::max(goal.top, usual_top);
  const SizeRange size{1, scenario.cluster.gpus()};
  Findings found = search_frameworks(scenario, size, longer, Wanted::list);
  // A dataset's estimates cannot tell which of the late layouts is the fastest.
  if (scenario.data.lengths && found.ranked.empty() && found.nearest_miss &&
      found.nearest_miss->score.overflow == Bytes())
    found.ranked = search_frameworks(scenario, size, {}, Wanted::list).ranked;
  return ranked(scenario, found, goal, engine);
}

Planning plan(const Scenario& scenario, std::optional<Engine> engine, int top) {
  return plan(scenario, {.top = top}, engine);
}

}  // namespace seqplan
