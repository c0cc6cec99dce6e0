#include "sim/simulation.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/base/error.hpp"
#include "model/base/text.hpp"
#include "model/strategy/alike.hpp"
#include "model/strategy/compose.hpp"
#include "sim/analytical_engine.hpp"
#include "sim/event_engine.hpp"

namespace seqplan {
namespace {

// A class is timed with the slowest link of any of its ranks. Where groups straddle nodes unevenly, no one rank meets
// all of those links, so then it is better to time every rank while that is quick.
bool needs_every_rank(const Scenario& scenario, const ScheduleSize& size) {
  if (size.all_ranks > largest_for_auto_event) return false;
  // A zigzag's ranks have equal work in kernels of different shapes, which hold exchanges up for different times.
  if (scenario.software.lost_overlap > 0 || scenario.software.slice_cost > Seconds()) return true;
  const Network network = network_of(scenario);
  int ranks = 1;
  return !std::ranges::all_of(RankGrid(scenario).sides(),
                              [&](int side) { return network.repeats_every(ranks *= side); });
}

void refuse_if_too_large(const Scenario& scenario, bool every_rank) {
  const ScheduleSize size = schedule_size(scenario);
  const Count operations = every_rank ? size.all_ranks : size.representatives;
  if (operations <= largest_schedule) return;
  throw InputError(fmt::format("this layout has about {} operations to time, and the most is {}; {}",
                               with_commas(operations), with_commas(largest_schedule),
                               size.representatives <= largest_schedule
                                   ? "use --engine analytical without --trace, which times one rank of each kind"
                                   : "lower ring.degree, tiling.degree or ulysses.chunks, or use a zigzag ring with a "
                                     "plain mask, whose ranks are alike"));
}

PricedRanks priced(const Scenario& scenario, const OperationCosts& costs, bool asked_for_all) {
  const Scenario layer = scenario.in_costliest_layer();
  const bool every_rank = asked_for_all || needs_every_rank(layer, schedule_size(layer));
  refuse_if_too_large(layer, every_rank);
  const Schedule schedule = make_schedule(layer);
  return {schedule, every_rank ? RankClasses{} : schedule.classes, costs};
}

}  // namespace

Count operations_to_time(const Scenario& scenario, Engine engine) {
  const ScheduleSize size = schedule_size(scenario.in_costliest_layer());
  return engine == Engine::event || needs_every_rank(scenario, size) ? size.all_ranks : size.representatives;
}

Engine default_engine(const Scenario& scenario) {
  return operations_to_time(scenario, Engine::event) <= largest_for_auto_event ? Engine::event : Engine::analytical;
}

Simulation simulate(const Scenario& scenario, Engine engine, Ranks ranks) {
  const OperationCosts costs(scenario);
  PricedRanks tasks = priced(scenario, costs, engine == Engine::event || ranks == Ranks::all);
  LinkCosts links(network_of(scenario), costs.profile().links);
  Timeline timeline = engine == Engine::event ? run_events(tasks, links) : run_analytical(tasks, links);
  return {std::move(tasks), std::move(timeline), links.curves_used()};
}

PricedRanks price_ranks(const Scenario& scenario) { return priced(scenario, OperationCosts(scenario), false); }

RankMemory fullest_of(const PricedRanks& ranks) {
  return std::ranges::max_element(ranks.all(), {}, [](const RankTasks& rank) { return rank.memory.total(); })->memory;
}

}  // namespace seqplan
