#include "sim/planner/pipeline_choices.hpp"

#include <algorithm>
#include <utility>

#include "model/cost/matrix_cost.hpp"
#include "sim/planner/open_values.hpp"
#include "sim/step/useful_work.hpp"

namespace seqplan {
namespace {

// The LM head's time in layers, if both ran at their peaks. Indexers have only the first of three passes.
double head_in_layers(const Scenario& scenario) {
  const UsefulWork work = useful_work(scenario);
  const Gpu& gpu = scenario.gpu;
  const Dtype linear = scenario.workload.linear_dtype.value_or(scenario.workload.dtype);
  const Seconds layers = work.layers / peak_for(linear, gpu) + (work.attention + work.index / 3) / gpu.peak;
  return work.head / gpu.peak / layers * scenario.model.layers;
}

// The work of the busiest GPU, in layers.
double busiest_with(Scenario& scenario, int last_stage_layers, double head) {
  Parallel& parallel = scenario.parallel;
  parallel.last_stage_layers = last_stage_layers;
  std::vector<double> loads(parallel.pp);
  loads.back() = head;
  for (int stage = 0; stage < parallel.all_virtual_stages(); ++stage)
    loads[stage % parallel.pp] += scenario.layers_in_stage(stage);
  return std::ranges::max(loads);
}

}  // namespace

bool virtual_stages_may_vary(const Scenario& scenario) {
  return is_free(scenario, "parallel.virtual_stages", "interleaved");
}

std::vector<int> virtual_stage_counts(const Scenario& scenario) {
  const int stages = scenario.parallel.pp;
  const int layers = scenario.model.layers;
  if (!virtual_stages_may_vary(scenario)) return {scenario.parallel.virtual_stages};
  const int most = std::min(8, (layers + 2) / stages);
  const int micro_batches = scenario.workload.batch / scenario.parallel.dp / scenario.micro_batch();
  if (stages == 1 || most < 2 || micro_batches % stages != 0) return {1};
  int best = std::min(4, most);
  for (int count = 3; count <= most; ++count) {
    if (round_up(layers, Count{stages} * count) - layers <= 2) best = count;
  }
  return best == 2 ? std::vector{1, 2} : std::vector{1, best, 2};
}

void balance_stages(std::vector<RecomputeLevels>& variants, Scenario scenario) {
  constexpr double clearly_less = 0.98;
  const double head = head_in_layers(scenario);
  for (RecomputeLevels& levels : std::exchange(variants, {})) {
    scenario.parallel.virtual_stages = levels.front().virtual_stages;
    const int even = scenario.model.layers / scenario.parallel.all_virtual_stages();
    int best = even;
    double least = busiest_with(scenario, even, head) * clearly_less;
    for (int last = even - 1; last >= 0 && even - last < head; --last) {
      if (const double busiest = busiest_with(scenario, last, head); busiest < least) {
        least = busiest;
        best = last;
      }
    }
    // Layers can run at half the head's share of the peak. An even split is timed only if it could then be quicker.
    const bool is_sure =
        best < even && busiest_with(scenario, best, head / 2) <= busiest_with(scenario, even, head / 2);
    if (!is_sure) variants.push_back(levels);
    if (best == even) continue;
    const StepChoice smallest = levels.back();
    for (StepChoice& level : levels) level.last_stage_layers = best;
    if (is_sure) levels.push_back(smallest);  // the fuller stages may not fit
    variants.push_back(std::move(levels));
  }
}

}  // namespace seqplan
