#include "sim/predict.hpp"

#include <algorithm>

#include "model/scenario/features.hpp"
#include "model/strategy/compose.hpp"
#include "sim/notes.hpp"
#include "sim/step/step_memory.hpp"
#include "sim/step/step_time.hpp"
#include "sim/step/useful_work.hpp"
#include "sim/time_range.hpp"

namespace seqplan {
namespace {

std::vector<Pass> passes_in(const Scenario& scenario) {
  std::vector<Pass> passes{Pass::forward, Pass::backward};
  std::erase_if(passes, [&](Pass pass) { return !includes(scenario.workload.pass, pass); });
  return passes;
}

// The time of the useful work at the peak, with the backward pass counted as `attention_backward` forward passes in
// attention and as two elsewhere.
Seconds time_at_peak(const Scenario& scenario, double attention_backward, FlopRate linear_peak) {
  const UsefulWork work = useful_work(scenario);
  const FlopRate peak = scenario.gpu.peak;
  Seconds time;
  for (const Pass pass : passes_in(scenario)) {
    const bool forward = pass == Pass::forward;
    time += work.attention / peak * (forward ? 1 : attention_backward) +
            (work.layers / linear_peak + work.head / peak) * (forward ? 1 : 2);
  }
  return time / real(scenario.gpus_used());
}

PassSummary summary_of(const Scenario& layer, const PricedRanks& ranks, Pass pass) {
  PassSummary summary;
  for (const RankTasks& rank : ranks.all()) summary.add(rank.tallies.at(static_cast<std::size_t>(pass)));
  summary.total_pairs = layer.attention().total_pairs();
  return summary;
}

// Fills in what follows from the scenario and the time.
Prediction completed(Prediction result, const Scenario& scenario, const CurvesUsed& curves_used) {
  result.gpus = scenario.gpus_used();
  result.padded_seq_len = scenario.padded_seq_len();
  result.floor = flop_floor(scenario);
  result.range = time_range_of(scenario, result, curves_used);
  result.flags = stack_flags(scenario);
  if (!result.memory.fits()) result.remedies = remedies_for(scenario);
  result.notes = notes_on(scenario, curves_used);
  if (result.time() > Seconds()) {
    result.tokens_per_s = real(scenario.workload.seq_len * scenario.workload.batch) / result.time().value();
    // MFU does not credit backward for computing the scores again.
    result.mfu = time_at_peak(scenario, 2, scenario.gpu.peak) / result.time();
  }
  if (const std::optional<double> price = scenario.cluster.price_per_gpu_hour) {
    result.cost = *price * real(result.gpus) * result.time().value() / 3600;
  }
  return result;
}

// In a schedule the same rank has the new token of every sequence. Serving deals the sequences out instead, so that
// each step of a pass-Q ring has work for all ranks. That is timed as fewer sequences, with a new token on each rank.
bool deals_out_sequences(const Scenario& scenario) {
  return scenario.workload.kind == WorkloadKind::decode && scenario.micro_batch() > 1 &&
         scenario.ring_in_force().exchange == RingExchange::pass_q &&
         scenario.workload.cached_tokens >= scenario.ring.degree;
}

void deal_out_sequences(Scenario& layer) {
  const int ranks = layer.ring.degree;
  layer.workload.batch = static_cast<int>(ceil_div(layer.micro_batch(), ranks)) * layer.parallel.dp;
  layer.workload.cached_tokens -= ranks - 1;
  layer.workload.seq_len = ranks;
}

// Calls measure(layer, pass, cost) for each pass through each kind of self-attention layer. Other work lies between a
// layer's two passes, so each has a schedule of its own.
template <class Measure>
AttentionCosts attention_costs(const Scenario& scenario, const Measure& measure) {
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

void add_buffers(AttentionCost& cost, const PricedRanks& ranks) {
  const RankMemory fullest = fullest_of(ranks);
  cost.buffers = std::max(cost.buffers, fullest.buffers + fullest.workspace);
}

struct TimedStep {
  Prediction result;
  CurvesUsed curves_used;
};

TimedStep timed_step(const Scenario& scenario, Engine engine) {
  TimedStep timed{{.engine = engine}};
  Prediction& result = timed.result;
  const AttentionCosts attention =
      attention_costs(scenario, [&](const Scenario& layer, Pass pass, AttentionCost& cost) {
        const Simulation simulation = simulate(layer, engine);
        const auto index = static_cast<std::size_t>(pass);
        const PassSummary summary = summary_of(layer, simulation.ranks, pass);
        if (result.passes.at(index) == PassSummary{}) result.passes.at(index) = summary;
        AttentionCost::OfPass& own = cost.passes.at(index);
        own.device.add_attention(breakdown_of(simulation.ranks, simulation.timeline),
                                 critical_path_of(simulation.ranks, simulation.timeline).shares, summary.most.sent);
        for (const RankTasks& rank : simulation.ranks.all()) own.host = std::max(own.host, rank.host_time);
        add_buffers(cost, simulation.ranks);
        timed.curves_used.insert(simulation.curves_used.begin(), simulation.curves_used.end());
      });
  StepTime step = time_step(scenario, attention);
  timed.curves_used.merge(step.curves_used);
  result.breakdown = step.ledger.breakdown();
  result.critical_path.shares = step.ledger.critical_path();
  result.expenses = step.ledger.expenses();
  result.matrix_flops = step.matrix_flops;
  result.memory = step_memory(scenario, attention);
  return timed;
}

// The last rank has the most causal work.
Seconds kernels_of_last_rank(const Scenario& layer) {
  const Schedule schedule = make_schedule(layer);
  const RankTasks rank = price(schedule.program(schedule.ranks - 1), schedule.attention.mask, OperationCosts(layer));
  Seconds time;
  for (const Task& task : rank.tasks) time += task.duration;
  return time;
}

}  // namespace

Memory memory_of(const Scenario& scenario, const PricedRanks& ranks) {
  const RankMemory fullest = fullest_of(ranks);
  return {.parts = {{"inputs_and_outputs", fullest.tensors},
                    {"attention_buffers", fullest.buffers},
                    {"kernel_workspace", fullest.workspace},
                    {"runtime", scenario.software.runtime_memory}},
          .peak = fullest.total() + scenario.software.runtime_memory,
          .capacity = scenario.gpu.memory};
}

Memory memory_of(const Scenario& scenario) {
  if (!scenario.workload.is_step()) return memory_of(scenario, price_ranks(scenario));
  return step_memory(scenario, attention_costs(scenario, [](const Scenario& layer, Pass /*pass*/, AttentionCost& cost) {
                       add_buffers(cost, price_ranks(layer));
                     }));
}

Bytes least_memory_of(const Scenario& scenario) {
  if (!scenario.workload.is_step()) return scenario.software.runtime_memory;
  return step_memory(scenario, attention_costs(scenario, [](const Scenario&, Pass, AttentionCost&) {})).peak;
}

Seconds flop_floor(const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  return time_at_peak(scenario, 2.5, peak_for(workload.linear_dtype.value_or(workload.dtype), scenario.gpu));
}

Seconds time_without_attention_exchanges(const Scenario& scenario) {
  if (!scenario.workload.is_step()) return kernels_of_last_rank(scenario.in_costliest_layer());
  const auto kernels_alone = [](const Scenario& layer, Pass pass, AttentionCost& cost) {
    cost.passes.at(static_cast<std::size_t>(pass))
        .device.add({.component = "attention", .time = kernels_of_last_rank(layer)});
  };
  return time_step(scenario, attention_costs(scenario, kernels_alone)).ledger.time();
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
                    .breakdown = breakdown_of(simulation.ranks, simulation.timeline),
                    .critical_path = critical_path_of(simulation.ranks, simulation.timeline),
                    .memory = memory_of(scenario, simulation.ranks)};
  Bytes sent;
  for (const Pass pass : passes_in(scenario)) {
    PassSummary& summary = result.passes.at(static_cast<std::size_t>(pass));
    summary = summary_of(scenario.in_costliest_layer(), simulation.ranks, pass);
    sent += summary.most.sent;
  }
  Ledger ledger;
  ledger.add_attention(result.breakdown, {}, sent);
  result.expenses = ledger.expenses();
  return completed(std::move(result), scenario, simulation.curves_used);
}

Prediction predict(const Scenario& scenario, Engine engine) {
  if (!scenario.workload.is_step()) return summarise(scenario, engine, simulate(scenario, engine));
  TimedStep timed = timed_step(scenario, engine);
  if (deals_out_sequences(scenario) && !scenario.attention_kinds().empty()) {
    const Scenario layer = scenario.in_costliest_layer();
    PassSummary& forward = timed.result.passes.front();
    forward.total_pairs = layer.attention().total_pairs();
    forward.most.pairs = summary_of(layer, price_ranks(layer), Pass::forward).most.pairs;
  }
  return completed(std::move(timed.result), scenario, timed.curves_used);
}

Estimate estimate(const Scenario& scenario) {
  if (scenario.workload.is_step()) {
    Prediction result = timed_step(scenario, Engine::analytical).result;
    return {result.time(), std::move(result.memory)};
  }
  const Simulation simulation = simulate(scenario, Engine::analytical);
  return {end_of(simulation.timeline), memory_of(scenario, simulation.ranks)};
}

}  // namespace seqplan
