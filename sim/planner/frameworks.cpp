#include "sim/planner/frameworks.hpp"

#include <algorithm>
#include <optional>
#include <string>
#include <utility>

#include "model/data/packing.hpp"
#include "model/scenario/framework_choice.hpp"
#include "sim/planner/legal_choices.hpp"
#include "sim/planner/server_search.hpp"
#include "sim/step/estimate.hpp"

namespace seqplan {
namespace {

// Every count of GPUs is tried up to these, by default and for a proof.
constexpr Count most_gpus_for_unusual_splits = 64;
constexpr Count most_gpus_for_a_proof = 1024;

// The jobs differ only in their frameworks.
Findings search_sizes(const std::vector<Scenario>& jobs, SizeRange size, Goal goal, Wanted wanted) {
  const Scenario& first = jobs.front();
  // A dataset's estimate may be a little high, so layouts that seem to be just late are timed in full too.
  constexpr double estimate_error = 0.05;
  if (first.data.lengths && goal.max_time) *goal.max_time = *goal.max_time * (1 + estimate_error);
  const Count most_for_unusual = first.data.lengths ? first.cluster.gpus_per_node : most_gpus_for_unusual_splits;
  const bool with_unusual = size.most <= (goal.exhaustive ? most_gpus_for_a_proof : most_for_unusual);
  std::vector<SearchSpace> spaces;
  bool complete = true;
  for (const Scenario& job : jobs) {
    Splits splits = splits_of(job, size, with_unusual);
    complete &= splits.complete;
    spaces.push_back({job, std::move(splits.all)});
  }
  Findings found = search(spaces, goal, wanted);
  found.proved &= complete && !first.data.lengths;
  if (first.data.lengths) found.gap.reset();
  return found;
}

// Whether the keys that the user pinned leave it a layout, on the cluster or on a larger one.
bool has_a_layout(const Scenario& job) {
  if (job.workload.serves()) return true;
  Scenario roomy = job;
  roomy.cluster.nodes =
      std::max<int>(job.cluster.nodes, static_cast<int>(ceil_div(job.gpus_used(), job.cluster.gpus_per_node)));
  const auto is_legal = [&](const Split& split) {
    Scenario layout = roomy;
    split.apply_to(layout);
    return !plainest_legal_choice(layout, step_choices(layout)).rings.empty();
  };
  // The smallest nearly always will do, and a large cluster has many splits.
  return std::ranges::any_of(splits_of(roomy, {1, job.gpus_used()}, false).all, is_legal) ||
         std::ranges::any_of(splits_of(roomy, {1, roomy.cluster.gpus()}, false).all, is_legal);
}

std::vector<Scenario> searched_jobs(const Scenario& job) {
  std::vector<Scenario> jobs = under_suitable_frameworks(job);
  std::erase_if(jobs, [](const Scenario& each) { return !has_a_layout(each); });
  if (jobs.empty()) jobs = {job};
  if (!job.data.lengths || is_pinned(job, "data.balance")) return jobs;
  std::vector<Scenario> balanced;
  for (const Scenario& each : jobs) {
    const auto add_if_it_has = [&](Balance balance) {
      Scenario other = each;
      other.batching.balance = balance;
      const bool has_it =
          each.software.framework->supports("balance-" + std::string(name_of(balance))) && has_a_layout(other);
      if (has_it) balanced.push_back(std::move(other));
      return has_it;
    };
    // Balanced packs exchange as much as those in arrival order, and wait less.
    if (!add_if_it_has(Balance::balanced)) add_if_it_has(Balance::arrival);
    add_if_it_has(Balance::dynamic_cp);
  }
  return balanced.empty() ? jobs : balanced;
}

// Over a dataset the search only estimates, so a few of its layouts are timed before one is said to do.
Findings any_over_dataset(const std::vector<Scenario>& jobs, SizeRange size, Goal goal) {
  goal.top = 2;
  Findings found;
  for (const Scenario& job : jobs) {
    found = search_sizes({job}, size, goal, goal.max_time ? Wanted::list : Wanted::any);
    if (found.nearest_miss && found.nearest_miss->score.overflow == Bytes()) found.ranked = {*found.nearest_miss};
    std::erase_if(found.ranked, [&](const Candidate& candidate) {
      const auto [time, memory, bubble] = estimate(candidate.applied_to(job));
      return !goal.score(time, candidate.split.gpus(), memory.overflow()).is_acceptable();
    });
    if (!found.ranked.empty()) break;
  }
  return found;
}

// Jobs whose scores can be set against each other share a search. A dataset's estimates err differently for each way
// to balance it and for loaders that pack ahead, and each server is searched by itself.
std::vector<std::vector<Scenario>> searched_together(std::vector<Scenario> jobs) {
  const auto way_to_pack = [](const Scenario& job) {
    return std::pair(job.batching.balance, PackingRules{job.batching.balance, job.software.packing}.packs_ahead());
  };
  std::vector<std::vector<Scenario>> groups;
  for (Scenario& job : jobs) {
    const auto group = std::ranges::find_if(groups, [&](const std::vector<Scenario>& others) {
      return !job.workload.serves() && (!job.data.lengths || way_to_pack(others.front()) == way_to_pack(job));
    });
    (group == groups.end() ? groups.emplace_back() : *group).push_back(std::move(job));
  }
  return groups;
}

Findings search_group(const std::vector<Scenario>& jobs, SizeRange size, const Goal& goal, Wanted wanted) {
  if (jobs.front().workload.serves()) return search_servers(jobs.front(), size.most, goal);
  if (wanted == Wanted::any && jobs.front().data.lengths) return any_over_dataset(jobs, size, goal);
  return search_sizes(jobs, size, goal, wanted);
}

void shorten(Findings& found, Count places, const Goal& goal) {
  for (; std::ssize(found.ranked) > places; found.ranked.pop_back())
    found.rejected.push_back({found.ranked.back().split, Reason::outranked(goal)});
}

void merge_findings(Findings& all, Findings more) {
  const auto is_better = [](const Candidate& a, const Candidate& b) { return a.score.beats(b.score); };
  if (!more.ranked.empty() && (all.ranked.empty() || is_better(more.ranked.front(), all.ranked.front())))
    all.plainest_of_best = more.plainest_of_best;
  for (const Candidate& candidate : more.ranked) {
    all.ranked.insert(
        std::ranges::find_if(all.ranked, [&](const Candidate& other) { return is_better(candidate, other); }),
        candidate);
  }
  if (more.nearest_miss && (!all.nearest_miss || is_better(*more.nearest_miss, *all.nearest_miss)))
    all.nearest_miss = more.nearest_miss;
  std::ranges::move(more.rejected, std::back_inserter(all.rejected));
  if (all.conflicts.empty()) all.conflicts = std::move(more.conflicts);
  all.proved &= more.proved;
  all.stopped_early |= more.stopped_early;
}

}  // namespace

Findings search_frameworks(const Scenario& job, SizeRange size, const Goal& goal, Wanted wanted) {
  const std::vector<std::vector<Scenario>> groups = searched_together(searched_jobs(job));
  std::vector<Findings> found;
  Count with_layouts = 0;
  for (const std::vector<Scenario>& group : groups) {
    with_layouts += found.emplace_back(search_group(group, size, goal, wanted)).ranked.empty() ? 0 : 1;
    if (wanted == Wanted::any && with_layouts > 0) break;
  }
  Findings& all = found.front();
  if (groups.size() == 1) return std::move(all);
  // Each way to pack keeps some of the places.
  const Count places = ceil_div(goal.top, job.data.lengths ? std::max<Count>(1, with_layouts) : 1);
  for (Findings& each : found) {
    shorten(each, places, goal);
    if (&each != &all) merge_findings(all, std::move(each));
  }
  if (!job.data.lengths) shorten(all, goal.top, goal);
  if (!all.ranked.empty()) all.nearest_miss.reset();
  return std::move(all);
}

}  // namespace seqplan
