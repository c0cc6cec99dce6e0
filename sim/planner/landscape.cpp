#include "sim/planner/landscape.hpp"

#include <algorithm>
#include <ranges>

#include "model/scenario/framework_choice.hpp"

namespace seqplan {

std::vector<LandscapeCell> landscape_around(const Scenario& job, const Planning& planning) {
  if (job.workload.serves()) return {};
  const Scenario& layout = planning.first().scenario;
  const Split centre = Split::of(layout);
  const auto is_beside = [&](const Split& split) {
    return split.tp == centre.tp && split.pp == centre.pp && split.dp == centre.dp && split.cfg == centre.cfg &&
           (split.dcp == centre.dcp || split.ulysses * split.ring > 1) && split.tiling == 1;
  };
  // The edge of what fits may be on another cluster, or of another length.
  Scenario scenario = under_framework(job, layout.software.preset);
  scenario.cluster = layout.cluster;
  scenario.workload = layout.workload;
  scenario.batching = layout.batching;
  std::vector<Split> splits = splits_of(scenario, {1, scenario.cluster.gpus()}, false).all;
  std::erase_if(splits, [&](const Split& split) {
    return !is_beside(split) || split.micro_batch != centre.micro_batch || split.token_budget != centre.token_budget;
  });
  if (splits.empty()) return {};

  const Findings found = search({{scenario, splits}}, {}, Wanted::each_split);
  std::vector<LandscapeCell> cells;
  cells.reserve(splits.size());
  for (const Candidate& each : found.ranked)
    cells.push_back({each.split.ulysses, each.split.ring, Seconds(each.score.value)});
  for (const auto& [split, reason] : found.rejected) cells.push_back({split.ulysses, split.ring, {}, reason.text()});
  // The list's own layouts were searched further, and the map must not contradict it.
  for (const Plan& listed : std::views::reverse(planning.plans)) {
    const Split split = Split::of(listed.scenario);
    if (!is_beside(split) || listed.scenario.software.preset != layout.software.preset ||
        listed.scenario.batching.balance != layout.batching.balance)
      continue;
    std::erase_if(cells,
                  [&](const LandscapeCell& cell) { return cell.ulysses == split.ulysses && cell.ring == split.ring; });
    cells.push_back({split.ulysses, split.ring, listed.result.time()});
  }
  return cells;
}

}  // namespace seqplan
