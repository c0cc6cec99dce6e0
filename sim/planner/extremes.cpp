#include "sim/planner/extremes.hpp"

#include <algorithm>
#include <utility>

#include "model/base/error.hpp"
#include "model/base/watcher.hpp"
#include "model/scenario/load.hpp"
#include "sim/advice/lengths.hpp"
#include "sim/planner/frameworks.hpp"

namespace seqplan {
namespace {

// It clears `is_sure` if it finds none, but stopped early.
std::optional<Extreme> any_layout(const Scenario& job, Entries settings, SizeRange size, const Goal& goal,
                                  bool& is_sure) {
  Scenario scenario = job;
  assign(scenario, settings);
  if (!job_conflicts(scenario).empty()) return {};
  const Findings found = search_frameworks(scenario, size, goal, Wanted::any);
  is_sure &= !found.ranked.empty() || !found.stopped_early;
  if (found.ranked.empty()) return {};
  return Extreme{std::move(scenario), std::move(settings), found.ranked.front()};
}

Entries nodes_for(const Hardware& hardware, Count gpus) {
  return {{"cluster.nodes", {ceil_div(gpus, hardware.cluster.gpus_per_node)}}};
}

Planning plan_at(const Scenario& job, const std::optional<Extreme>& extreme, bool exact_size, const Goal& goal,
                 std::optional<Engine> engine) {
  if (!extreme) return plan(job, goal, engine);
  const Scenario& scenario = extreme->scenario;
  const Count gpus = extreme->layout.split.gpus();
  const SizeRange size = exact_size ? SizeRange{gpus, gpus} : SizeRange{1, scenario.cluster.gpus()};
  Findings found = search_frameworks(scenario, size, goal, Wanted::list);
  if (found.ranked.empty()) found.ranked = {extreme->layout};
  // The edge was found with the analytical engine, and under another a layout on it might miss the time limit.
  Planning planning = ranked(scenario, found, goal, goal.max_time ? engine.value_or(Engine::analytical) : engine);
  if (!extreme->is_sure) {
    planning.exhaustive = false;
    planning.gap.reset();
  }
  for (Plan& each : planning.plans)
    each.settings.insert(each.settings.begin(), extreme->settings.begin(), extreme->settings.end());
  return planning;
}

Count most_gpus_for(const Hardware& hardware) { return std::max(hardware.cluster.gpus(), most_gpus_to_add); }

// `fewest` is a layout that is known to be acceptable, if one is.
std::optional<Extreme> fewest_from(std::optional<Extreme> fewest, const Scenario& job, const Goal& goal) {
  const Progress progress("looking for the fewest GPUs");
  const Count most = most_gpus_for(job);
  Count too_few = 0;
  bool is_sure = true;
  // It doubles until some layout will do, and then bisects.
  for (Count tries = 0; fewest ? fewest->layout.split.gpus() > too_few + 1 : too_few < most;
       progress.reached(++tries)) {
    const Count gpus = fewest ? (too_few + fewest->layout.split.gpus()) / 2
                              : std::min(most, std::max<Count>(2 * too_few, job.cluster.gpus_per_node));
    if (auto found = any_layout(job, nodes_for(job, gpus), {too_few + 1, gpus}, goal, is_sure)) {
      fewest = std::move(found);
    } else {
      too_few = gpus;
    }
  }
  if (!fewest) return {};
  fewest->is_sure = is_sure;
  fewest->settings = nodes_for(job, fewest->layout.split.gpus());
  assign(fewest->scenario, fewest->settings);
  return fewest;
}

// Servers stand side by side, so one search finds how many it takes. Each layout gets the nodes that it needs.
Planning plan_fewest_servers(const Scenario& job, Goal goal, std::optional<Engine> engine) {
  Scenario largest = job;
  assign(largest, nodes_for(job, most_gpus_for(job)));
  if (!job_conflicts(largest).empty()) largest = job;
  // The cheapest layout for next to no load is the smallest.
  largest.serving.requests_per_s = job.serving.requests_per_s.value_or(1e-9);
  goal.objective = Objective::cost;
  const Findings found = search_frameworks(largest, {1, largest.cluster.gpus()}, goal, Wanted::list);
  largest.cluster.nodes = 1;
  Planning planning = ranked(largest, found, goal, engine);
  const auto finish = [&](Plan& plan) {
    plan.scenario.serving = job.serving;
    plan.settings.insert(plan.settings.begin(), nodes_for(job, plan.result.gpus).front());
  };
  std::ranges::for_each(planning.plans, finish);
  if (planning.nearest_miss) finish(*planning.nearest_miss);
  return planning;
}

}  // namespace

std::optional<Extreme> fewest_gpus(const Scenario& job, const Goal& goal) {
  if (!job.workload.serves()) return fewest_from({}, job, goal);
  const Planning planning = plan_fewest_servers(job, goal, {});
  if (planning.plans.empty()) return {};
  const Plan& best = planning.first();
  return Extreme{best.scenario, {best.settings.front()}, {Split::of(best.scenario)}};
}

std::optional<Extreme> longest_sequence(const Scenario& job, const Goal& goal) {
  if (!job.mask.documents.empty()) {
    throw InputError(std::vector{mistake_of(
        job, {.keys = {"mask.documents"},
              .message = "these lengths add up to one sequence, so it cannot grow; use mask.document_length"})});
  }
  const Progress progress("looking for the longest sequence");
  // The picture's size would no longer be that of the tokens.
  Scenario by_length = job;
  by_length.workload.resolution.reset();
  // A whole pack has to fit. With a token budget below it, any length would.
  if (job.data.lengths) by_length.given.try_emplace("training.micro_batch", set_origin);
  std::optional<Extreme> longest;
  Count fits = 0;  // in steps
  std::optional<Count> too_long;
  bool is_sure = true;
  for (Count tries = 0; too_long != fits + 1; progress.reached(++tries)) {
    const Count steps =
        too_long ? (fits + *too_long) / 2 : std::max({2 * fits, length_of(job) / length_step, Count{1}});
    std::optional<Extreme> found;
    if (steps * length_step <= longest_length)
      found = any_layout(by_length, length_settings(job, steps * length_step), {1, job.cluster.gpus()}, goal, is_sure);
    if (found) {
      longest = std::move(found);
      fits = steps;
    } else {
      too_long = steps;
    }
  }
  if (longest) longest->is_sure = is_sure;
  // The notes on how the job's own length came about no longer hold.
  if (longest) std::erase_if(longest->scenario.notes, [](const Note& note) { return note.kind == NoteKind::length; });
  return longest;
}

std::vector<Extreme> lighter_jobs(const Scenario& job, const Goal& goal) {
  std::vector<Extreme> found;
  const auto helps = [&](std::string_view feature, const char* key, Value value) {
    if (!job.workload.is_step() || !job.software.framework->supports(feature)) return false;
    bool is_sure = true;
    std::optional<Extreme> lighter = any_layout(job, {{key, std::move(value)}}, {1, job.cluster.gpus()}, goal, is_sure);
    if (lighter) found.push_back(std::move(*lighter));
    return lighter.has_value();
  };
  if (job.workload.trains() && job.training.lora_rank == 0)
    helps("lora", "training.lora_rank", {Count{suggested_lora_rank}});
  if (job.workload.has_kv_cache() && job.workload.kv_dtype != Dtype::fp8)
    helps("fp8-cache", "workload.kv_dtype", {std::string("fp8")});
  const Dtype present = job.workload.linear_dtype.value_or(job.workload.dtype);
  for (const Dtype dtype : {Dtype::fp8, Dtype::fp4}) {
    const std::string name(name_of(dtype));
    if (dtype > present && helps(name + "-linear", "workload.linear_dtype", {name})) break;
  }
  return found;
}

bool is_at_length_limit(Scenario scenario) {
  const Count longer = length_of(scenario) + length_step;
  if (longer > longest_length) return true;
  assign(scenario, length_settings(scenario, longer));
  return !job_conflicts(scenario).empty();
}

Planning plan_fewest_gpus(const Scenario& job, const Goal& goal, std::optional<Engine> engine) {
  if (job.workload.serves()) return plan_fewest_servers(job, goal, engine);
  if (const std::optional<Extreme> fewest = fewest_gpus(job, goal)) return plan_at(job, fewest, true, goal, engine);
  // The nearest miss is that of any number of GPUs, and not only of those that the file happens to have.
  Scenario largest = job;
  assign(largest, nodes_for(job, most_gpus_for(job)));
  if (!job_conflicts(largest).empty()) return plan(job, goal, engine);
  const Findings found = search_frameworks(largest, {1, largest.cluster.gpus()}, goal, Wanted::list);
  // This search takes more trouble than those before it, so it may yet find a layout that will do.
  if (!found.ranked.empty())
    return plan_at(job, fewest_from(Extreme{largest, {}, found.ranked.front()}, job, goal), true, goal, engine);
  const Entries nodes = nodes_for(job, found.nearest_miss ? found.nearest_miss->split.gpus() : job.cluster.gpus());
  assign(largest, nodes);
  Planning planning = ranked(largest, found, goal, engine);
  Plan& nearest = planning.nearest_miss ? *planning.nearest_miss : planning.plans.front();
  nearest.settings.insert(nearest.settings.begin(), nodes.begin(), nodes.end());
  return planning;
}

Planning plan_longest_sequence(const Scenario& job, const Goal& goal, std::optional<Engine> engine) {
  return plan_at(job, longest_sequence(job, goal), false, goal, engine);
}

}  // namespace seqplan
