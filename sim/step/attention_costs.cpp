#include "sim/step/attention_costs.hpp"

#include <algorithm>

namespace seqplan {
namespace {

void deal_out_sequences(Scenario& layer) {
  const int ranks = layer.ring.degree;
  layer.workload.batch = static_cast<int>(ceil_div(layer.micro_batch(), ranks)) * layer.parallel.dp;
  layer.workload.cached_tokens -= ranks - 1;
  layer.workload.seq_len = ranks;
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
  PassSummary summary;
  for (const RankTasks& rank : ranks.all()) summary.add(rank.tallies.at(static_cast<std::size_t>(pass)));
  summary.total_pairs = layer.attention().total_pairs();
  return summary;
}

bool deals_out_sequences(const Scenario& scenario) {
  return scenario.workload.kind == WorkloadKind::decode && scenario.micro_batch() > 1 &&
         scenario.ring_in_force().exchange == RingExchange::pass_q &&
         scenario.workload.cached_tokens >= scenario.ring.degree;
}

AttentionCosts attention_costs(const Scenario& scenario, const AttentionMeasure& measure) {
  AttentionCosts costs;
  for (const Mixer mixer : scenario.attention_kinds()) {
    Scenario layer = scenario.in_layer(mixer);
    if (deals_out_sequences(scenario)) deal_out_sequences(layer);
    for (const Pass pass : passes_in(scenario)) {
      layer.workload.pass = pass == Pass::forward ? Passes::forward : Passes::backward;
      measure(layer, pass, costs[mixer]);
    }
  }
  return costs;
}

TimedAttention timed_attention(const Scenario& scenario, Engine engine) {
  TimedAttention timed;
  timed.costs = attention_costs(scenario, [&](const Scenario& layer, Pass pass, AttentionCost& cost) {
    const Simulation simulation = simulate(layer, engine);
    const auto index = static_cast<std::size_t>(pass);
    const PassSummary summary = summary_of(layer, simulation.ranks, pass);
    if (timed.passes.at(index) == PassSummary{}) timed.passes.at(index) = summary;
    AttentionCost::OfPass& own = cost.passes.at(index);
    own.device.add_attention(breakdown_of(simulation.ranks, simulation.timeline),
                             critical_path_of(simulation.ranks, simulation.timeline).shares, summary.most.sent);
    for (const RankTasks& rank : simulation.ranks.all()) own.host = std::max(own.host, rank.host_time);
    add_buffers(cost, simulation.ranks);
    timed.curves_used.insert(simulation.curves_used.begin(), simulation.curves_used.end());
  });
  return timed;
}

AttentionCosts attention_buffers(const Scenario& scenario) {
  return attention_costs(scenario, [](const Scenario& layer, Pass /*pass*/, AttentionCost& cost) {
    add_buffers(cost, price_ranks(layer));
  });
}

}  // namespace seqplan
