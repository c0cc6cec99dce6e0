#include "sim/predict.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/base/error.hpp"
#include "model/base/text.hpp"
#include "model/scenario/features.hpp"
#include "model/strategy/alike.hpp"
#include "model/strategy/compose.hpp"
#include "sim/analytical_engine.hpp"
#include "sim/event_engine.hpp"
#include "sim/notes.hpp"

namespace seqplan {
namespace {

// A class is timed with the slowest link of any of its ranks. Where groups straddle nodes unevenly, no one rank meets
// all of those links, so then it is better to time every rank while that is quick.
bool needs_every_rank(const Scenario& scenario, const ScheduleSize& size) {
  if (size.all_ranks > largest_for_auto_event) return false;
  const Network network = network_of(scenario);
  int ranks = 1;
  return !std::ranges::all_of(RankGrid(scenario).sides(),
                              [&](int side) { return network.repeats_every(ranks *= side); });
}

void refuse_if_too_large(const Scenario& scenario, bool every_rank) {
  const ScheduleSize size = schedule_size(scenario);
  const Count operations = every_rank ? size.all_ranks : size.representatives;
  if (operations <= largest_schedule) return;
  throw InputError(fmt::format(
      "this layout has about {} operations to time, and the most is {}; {}", with_commas(operations),
      with_commas(largest_schedule),
      size.representatives <= largest_schedule
          ? "use --engine analytical without --trace, which times one rank of each kind"
          : "lower ring.degree or ulysses.chunks, or use a zigzag layout with a plain mask, whose ranks are alike"));
}

Seconds time_at_peak(const Scenario& scenario, Pass pass, Count pairs) {
  const Flops work = flops_per_pair(pass, scenario.model.head_dim, scenario.model.v_head_dim) * real(pairs);
  return work / (scenario.gpu.peak * real(scenario.cp()));
}

}  // namespace

Memory memory_of(const Scenario& scenario, const PricedRanks& ranks) {
  const RankMemory fullest =
      std::ranges::max_element(ranks.all(), {}, [](const RankTasks& rank) { return rank.memory.total(); })->memory;
  return {.parts = {{"inputs_and_outputs", fullest.tensors},
                    {"attention_buffers", fullest.buffers},
                    {"kernel_workspace", fullest.workspace},
                    {"runtime", scenario.software.runtime_memory}},
          .peak = fullest.total() + scenario.software.runtime_memory,
          .capacity = scenario.gpu.memory};
}

Seconds flop_floor(const Scenario& scenario) {
  const Count pairs = scenario.attention().total_pairs();
  Seconds floor;
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    if (includes(scenario.workload.pass, pass)) floor += time_at_peak(scenario, pass, pairs);
  }
  return floor;
}

Count operations_to_time(const Scenario& scenario, Engine engine) {
  const ScheduleSize size = schedule_size(scenario);
  return engine == Engine::event || needs_every_rank(scenario, size) ? size.all_ranks : size.representatives;
}

Engine default_engine(const Scenario& scenario) {
  return operations_to_time(scenario, Engine::event) <= largest_for_auto_event ? Engine::event : Engine::analytical;
}

Simulation simulate(const Scenario& scenario, Engine engine, Ranks ranks) {
  const bool every_rank =
      engine == Engine::event || ranks == Ranks::all || needs_every_rank(scenario, schedule_size(scenario));
  refuse_if_too_large(scenario, every_rank);
  const Schedule schedule = make_schedule(scenario);
  const OperationCosts costs(scenario);
  LinkCosts links(network_of(scenario), costs.profile().links);
  PricedRanks priced(schedule, every_rank ? RankClasses{} : schedule.classes, costs);
  Timeline timeline = engine == Engine::event ? run_events(priced, links) : run_analytical(priced, links);
  std::vector<std::string> caveats;
  for (const auto& [curve, caveat] : costs.profile().link_caveats) {
    if (links.curves_used().contains(curve)) caveats.push_back(caveat);
  }
  return {std::move(priced), std::move(timeline), std::move(caveats)};
}

double Prediction::share_of(Resource resource) const {
  if (time() == Seconds()) return resource == Resource::compute ? 1 : 0;
  const Seconds waiting = breakdown.exposed + breakdown.idle;
  const Seconds communication = critical_path.time_on(Resource::communication);
  const Seconds others = communication + critical_path.time_on(Resource::host);
  // The critical path may also wait for another rank's kernels, and those count as compute.
  const double lost = std::min(waiting, others) / time();
  if (resource == Resource::compute) return 1 - lost;
  return lost == 0 ? 0 : lost * (critical_path.time_on(resource) / others);
}

Resource Prediction::bound() const {
  return std::ranges::max({Resource::compute, Resource::communication, Resource::host}, {},
                          [&](Resource resource) { return share_of(resource); });
}

Prediction summarise(const Scenario& scenario, Engine engine, const Simulation& simulation) {
  Prediction result{.engine = engine,
                    .gpus = scenario.gpus_used(),
                    .padded_seq_len = scenario.padded_seq_len(),
                    .breakdown = breakdown_of(simulation.ranks, simulation.timeline),
                    .floor = flop_floor(scenario),
                    .critical_path = critical_path_of(simulation.ranks, simulation.timeline),
                    .memory = memory_of(scenario, simulation.ranks),
                    .flags = stack_flags(scenario),
                    .notes = notes_on(scenario, simulation.link_caveats)};

  const Count pairs = scenario.attention().total_pairs();
  Seconds useful;
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    if (!includes(scenario.workload.pass, pass)) continue;
    const auto index = static_cast<std::size_t>(pass);
    for (const RankTasks& rank : simulation.ranks.all()) result.passes.at(index).add(rank.tallies.at(index));
    result.passes.at(index).total_pairs = pairs;
    // MFU does not credit backward for computing the scores again.
    useful += time_at_peak(scenario, Pass::forward, pairs) * (pass == Pass::forward ? 1 : 2);
  }
  if (result.time() > Seconds()) {
    result.tokens_per_s = real(scenario.workload.seq_len * scenario.workload.batch) / result.time().value();
    result.mfu = useful / result.time();
  }
  if (const std::optional<double> price = scenario.cluster.price_per_gpu_hour) {
    result.cost = *price * real(result.gpus) * result.time().value() / 3600;
  }
  return result;
}

}  // namespace seqplan
