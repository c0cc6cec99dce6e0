#include "sim/step/attention_costs.hpp"

#include <algorithm>

#include "model/scenario/layer.hpp"

namespace seqplan {
namespace {

void deal_out_sequences(Scenario& layer) {
  const int ranks = layer.ring.degree;
  layer.workload.batch = static_cast<int>(ceil_div(layer.micro_batch(), ranks)) * layer.parallel.dp;
  layer.workload.cached_tokens -= ranks - 1;
  layer.workload.seq_len = ranks;
}

// Calls visit(mixer, layer) for each kind of self-attention layer.
template <class Visit>
void for_each_layer(const Scenario& scenario, Visit visit) {
  for (const Mixer mixer : scenario.attention_kinds()) {
    if (deals_out_sequences(scenario)) {
      Scenario layer = scenario.in_layer(mixer);
      deal_out_sequences(layer);
      visit(mixer, layer);
    } else {
      visit(mixer, *InLayer(scenario, mixer));
    }
  }
}

PassSummary most_of(const PricedRanks& ranks, Pass pass, Count total_pairs) {
  PassSummary summary;
  for (const RankTasks& rank : ranks.all()) summary.add(rank.tallies.at(static_cast<std::size_t>(pass)));
  summary.total_pairs = total_pairs;
  return summary;
}

void add_buffers(AttentionCost& cost, const PricedRanks& ranks) {
  const RankMemory fullest = fullest_of(ranks);
  cost.buffers = std::max(cost.buffers, fullest.buffers + fullest.workspace);
}

}  // namespace

std::vector<Pass> passes_in(const Scenario& scenario) {
  std::vector<Pass> passes{Pass::forward, Pass::backward};
  std::erase_if(passes, [&](Pass pass) { return !includes(scenario.workload.pass, pass); });
  return passes;
}

PassSummary summary_of(const Scenario& layer, const PricedRanks& ranks, Pass pass) {
  return most_of(ranks, pass, layer.attention().total_pairs());
}

bool deals_out_sequences(const Scenario& scenario) {
  return scenario.workload.kind == WorkloadKind::decode && scenario.micro_batch() > 1 &&
         scenario.ring_in_force().exchange == RingExchange::pass_q &&
         scenario.workload.cached_tokens >= scenario.ring.degree;
}

AttentionCosts attention_costs(const Scenario& scenario, const AttentionMeasure& measure) {
  AttentionCosts costs;
  for_each_layer(scenario, [&](Mixer mixer, Scenario layer) {
    for (const Pass pass : passes_in(scenario)) {
      layer.workload.pass = pass == Pass::forward ? Passes::forward : Passes::backward;
      measure(layer, pass, costs[mixer]);
    }
  });
  return costs;
}

TimedAttention timed_attention(const Scenario& scenario, Engine engine) {
  return timed_attention(scenario, engine, OperationCosts(scenario));
}

TimedAttention timed_attention(const Scenario& scenario, Engine engine, const OperationCosts& costs) {
  TimedAttention timed;
  const Ranks which = engine == Engine::event ? Ranks::all : Ranks::one_of_each_class;
  for_each_layer(scenario, [&](Mixer mixer, const Scenario& layer) {
    AttentionCost& cost = timed.costs[mixer];
    const Count total_pairs = layer.attention().total_pairs();
    price_each_pass(layer, costs, which, [&](Pass pass, PricedRanks ranks) {
      Simulation simulation = simulate(layer, engine, std::move(ranks), costs);
      const auto index = static_cast<std::size_t>(pass);
      const PassSummary summary = most_of(simulation.ranks, pass, total_pairs);
      if (timed.passes.at(index) == PassSummary{}) timed.passes.at(index) = summary;
      AttentionCost::OfPass& own = cost.passes.at(index);
      own.device.add_attention(breakdown_of(simulation.ranks, simulation.timeline),
                               critical_parts_of(simulation.ranks, simulation.timeline), summary.most.sent);
      for (const RankTasks& rank : simulation.ranks.all()) own.host = std::max(own.host, rank.host_time);
      add_buffers(cost, simulation.ranks);
      timed.curves_used.merge(simulation.curves_used);
    });
  });
  return timed;
}

AttentionCosts attention_buffers(const Scenario& scenario) {
  const OperationCosts costs(scenario);
  AttentionCosts buffers;
  for_each_layer(scenario, [&](Mixer mixer, const Scenario& layer) {
    price_each_pass(layer, costs, Ranks::one_of_each_class,
                    [&](Pass /*pass*/, const PricedRanks& ranks) { add_buffers(buffers[mixer], ranks); });
  });
  return buffers;
}

}  // namespace seqplan
