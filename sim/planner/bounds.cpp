#include "sim/planner/bounds.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>

#include "model/scenario/data_rules.hpp"
#include "model/strategy/compose.hpp"
#include "sim/engine/lone_rank.hpp"
#include "sim/planner/choices.hpp"
#include "sim/step/segment_tasks.hpp"
#include "sim/step/step_memory.hpp"
#include "sim/step/useful_work.hpp"
#include "sim/step/whole_step.hpp"

namespace seqplan {
namespace {

// About as many operations take as long as timing a step, and as counting its memory.
constexpr Count work_of_a_step = 50;
constexpr Count work_of_a_memory = 10;
// Timing a task that has its price is that much quicker than writing, pricing and timing an operation.
constexpr Count tasks_for_an_operation = 4;

// A kernel's best rate is read off a call so large that its launch and its edges take less than this of its time.
constexpr double edges_of_a_huge_call = 1e-3;
constexpr Count huge_side = Count{1} << 26;

Seconds best_time_for_a_pair(const Scenario& layer, const OperationCosts& costs, Pass pass) {
  const AttentionCall call{.pass = pass,
                           .head_dim = layer.model.head_dim,
                           .v_head_dim = layer.model.v_head_dim,
                           .dtype = layer.workload.dtype,
                           .queries = huge_side,
                           .tiles = {plain_tile(huge_side, huge_side, false)},
                           .kv_dtype = layer.workload.kv_dtype.value_or(layer.workload.dtype)};
  const KernelCost cost = costs.attention(call, 1);
  return cost.time * ((1 - edges_of_a_huge_call) / real(cost.pairs));
}

Seconds best_time_for(Flops work, Dtype dtype, const OperationCosts& costs) {
  const Gemm huge{real(huge_side), real(huge_side), real(huge_side), dtype};
  return costs.matrix(huge) * (work / huge.flops() * (1 - edges_of_a_huge_call));
}

// The last rank's tasks in each pass that a step times apart.
std::vector<RankTasks> last_rank_of(const Scenario& layer, const OperationCosts& costs) {
  std::vector<RankTasks> passes;
  const auto add = [&](const Program& program, const Mask& mask) { passes.push_back(price(program, mask, costs)); };
  const Schedule schedule = layer.workload.trains() ? make_backward_schedule(layer, add) : make_schedule(layer);
  add(schedule.program(schedule.classes.representative_of(schedule.ranks - 1)), schedule.attention.mask);
  return passes;
}

bool has_dynamic_groups(const Layout& layout) { return layout.batching.balance == Balance::dynamic_cp; }

Seconds both_passes(const AttentionCost& cost) { return cost[Pass::forward].time + cost[Pass::backward].time; }

}  // namespace

Bounds::Bounds(const Scenario& job)
    : workload_(job.workload),
      costs_(job),
      may_interleave_(virtual_stages_may_vary(job) || job.parallel.virtual_stages > 1),
      steps_(job) {
  Scenario one_gpu = job;
  Split{}.apply_to(one_gpu);
  one_gpu.parallel = {};
  one_gpu.batching = {};
  one_gpu.workload.prefill_chunk.reset();
  if (job.data.lengths) one_gpu = imbalance_.emplace(job).mean_pack().in(one_gpu);
  const AttentionCosts attention = pairs_at_best_rate(one_gpu);
  if (!workload_.is_step()) {
    on_one_gpu_ = time_with(one_gpu, attention).time;
    return;
  }
  const Step step(one_gpu);
  for (const auto& [layer, count] : step.virtual_stages().front().runs) {
    if (const AttentionCost* cost = attention_in(layer->forward, attention))
      on_one_gpu_ += both_passes(*cost) * real(count * passes_of(one_gpu));
  }
  const UsefulWork work = useful_work(one_gpu);
  on_one_gpu_ += (std::min(best_time_for(work.layers, workload_.linear_dtype.value_or(workload_.dtype), costs_),
                           best_time_for(work.layers, job.non_expert_dtype(), costs_)) +
                  best_time_for(work.head, workload_.dtype, costs_)) *
                 gemm_passes(job);
}

Seconds Bounds::even_share(const Split& split) const {
  const Seconds share = on_one_gpu_ / real(split.gpus());
  if (!workload_.is_step()) return share;
  if (const std::optional<Count> chunk = workload_.prefill_chunk; chunk && workload_.kind == WorkloadKind::prefill) {
    // Some chunk has at least the mean work, and goes through the stages one by one.
    const double most_chunks = real(ceil_div(workload_.batch, split.dp)) * real(ceil_div(workload_.seq_len, *chunk));
    return share * std::max(1.0, split.pp / most_chunks) + workload_.fixed_time;
  }
  return share * least_bubble(split) + workload_.fixed_time;
}

double Bounds::least_bubble(const Split& split) const {
  double micro_batches = workload_.trains() ? real(workload_.batch) / split.dp / split.micro_batch : 1;
  if (split.pp == 1) return 1;
  if (may_interleave_ && std::fmod(micro_batches, split.pp) == 0) return 1;
  if (split.token_budget)
    micro_batches *= real(workload_.seq_len) / real(*split.token_budget * split.ulysses * split.ring);
  // A stage starts once a micro-batch has been through those before it, and then runs them all. That takes least if
  // the stages' times fall by 1 / micro_batches from each to the next.
  return split.pp / micro_batches / (1 - std::pow(1 - 1 / std::max(1.0, micro_batches), split.pp));
}

Scenario Bounds::with_one_pack(const Scenario& layout) const {
  return imbalance_ ? imbalance_->mean_pack().in(layout) : layout;
}

AttentionCosts Bounds::pairs_at_best_rate(const Scenario& layout) const {
  if (layout.data.lengths) return pairs_at_best_rate(with_one_pack(layout));
  return attention_costs(layout, [&](const Scenario& layer) {
    const int heads = layer.local_heads();
    const double share =
        real(ceil_div(heads, layer.ulysses.degree)) / heads / layer.token_shards() / layer.dcp_in_attention();
    const double pairs = real(layer.attention().total_pairs()) * share;
    AttentionCost cost;
    for (const Pass pass : passes_in(workload_)) cost[pass].time = best_time_for_a_pair(layer, costs_, pass) * pairs;
    return cost;
  });
}

OneRank Bounds::one_rank(const Scenario& layout) const {
  if (layout.data.lengths) {
    OneRank rank = one_rank(with_one_pack(layout));
    if (!has_dynamic_groups(layout)) return rank;
    // At best, the kernels of the few documents that are split hide their exchanges.
    rank.kernels = pairs_at_best_rate(layout);
    for (auto& [mixer, cost] : rank.alone) cost.passes = rank.kernels.at(mixer).passes;
    return rank;
  }
  LinkCosts links(network_of(layout), costs_.profile().links);
  std::vector<AttentionCost> of_kernels;
  OneRank result;
  result.alone = attention_costs(layout, [&](const Scenario& layer) {
    AttentionCost& kernels = of_kernels.emplace_back();
    AttentionCost alone;
    std::size_t pass = 0;
    for (RankTasks& rank : last_rank_of(layer, costs_)) {
      for (const Task& task : rank.tasks) kernels.passes.at(pass).time += task.duration;
      alone.buffers =
          std::max(alone.buffers, rank.memory.total() - (workload_.is_step() ? rank.memory.tensors : Bytes()));
      alone.passes.at(pass).host = rank.host_time;
      alone.passes.at(pass++).time = time_alone(std::move(rank), links);
    }
    return alone;
  });
  auto next = of_kernels.begin();
  result.kernels = attention_costs(layout, [&](const Scenario& /*layer*/) { return std::move(*next++); });
  return result;
}

AttentionCosts Bounds::in_dynamic_groups(const Scenario& layout) const {
  const Count longest = with_one_pack(layout).mask.documents.front();
  const Count all = layout.weight_copies();
  const auto ranks =
      static_cast<Count>(std::bit_ceil(static_cast<std::uint64_t>(ceil_div(longest, token_budget(layout)))));
  const Scenario group = with_pack(layout, {{longest}, static_cast<int>(all % ranks == 0 ? ranks : all)});
  const AttentionCosts best = pairs_at_best_rate(group);
  const AttentionCosts mean = pairs_at_best_rate(layout);
  AttentionCosts costs = in_full(group);
  for (auto& [mixer, cost] : costs) {
    const double scale = both_passes(mean.at(mixer)) / both_passes(best.at(mixer));
    for (AttentionPass& pass : cost.passes) pass = {pass.time * scale, pass.host * std::min(1.0, scale)};
    cost.buffers =
        Bytes(std::llround(real(cost.buffers.value()) * real(token_budget(layout) * group.cp()) / real(longest)));
  }
  return costs;
}

AttentionCosts Bounds::in_full(const Scenario& layout) const {
  if (layout.data.lengths)
    return has_dynamic_groups(layout) ? in_dynamic_groups(layout) : in_full(with_one_pack(layout));
  if (workload_.is_step()) return timed_attention(layout, costs_, Engine::analytical, Detail::time).costs;
  const auto [time, memory, bubble] = estimate(layout);
  AttentionCost cost{.buffers = memory.peak - layout.software.runtime_memory};
  cost[Pass::forward].time = time;
  return {{Mixer::attention, cost}};
}

Seconds Bounds::busiest_stage(const Scenario& layout, const AttentionCosts& attention) {
  if (layout.data.lengths && imbalance_) {
    const Seconds one = busiest_stage(with_one_pack(layout), attention);
    return (one - workload_.fixed_time) * imbalance_->of(layout) + workload_.fixed_time;
  }
  spend(work_of_a_memory);
  steps_.trim();
  const Step step(layout, &steps_);
  SegmentTimer timer(step, attention, costs_, Engine::analytical, Detail::bound);
  const auto time_of = [&](std::size_t at) {
    Seconds sum;
    for (const auto& [layer, count] : step.virtual_stages()[at].runs)
      sum += (timer.time_of({layer, Pass::forward}).blocking() + timer.time_of({layer, Pass::backward}).blocking()) *
             count;
    return sum;
  };
  const int pp = layout.parallel.pp;
  Seconds most;
  Seconds before;
  for (int stage = 0; stage < pp; ++stage) {
    const Seconds first = time_of(stage);
    Seconds own = first;
    for (std::size_t at = stage + pp; at < step.virtual_stages().size(); at += pp) own += time_of(at);
    most = std::max(most, before + own * real(passes_of(layout)));
    before += first;
  }
  return most + workload_.fixed_time;
}

double Bounds::fixed_share(const Scenario& layout, const AttentionCosts& attention) {
  if (!workload_.is_step()) return 0;
  const Step step(layout, &steps_);
  SegmentTimer timer(step, attention, costs_, Engine::analytical, Detail::bound);
  Seconds fixed;
  Seconds kernels;
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    for (const auto& [segment, repeats] : step.pass_window(step.virtual_stages().front(), pass, {})) {
      const SegmentTime& time = timer.time_of(segment);
      fixed += std::max(time.host, time.zero) * real(repeats);
      kernels += time.layer * real(repeats);
    }
  }
  return kernels > Seconds() ? fixed / kernels : 0;
}

Bounds::Timed Bounds::time_with(const Scenario& layout, const AttentionCosts& attention, Detail detail) {
  if (layout.data.lengths && imbalance_) {
    const Scenario mean = with_one_pack(layout);
    const Timed one = time_with(mean, attention, detail);
    return {
        (one.time - workload_.fixed_time) * imbalance_->of(layout, fixed_share(mean, attention)) + workload_.fixed_time,
        one.is_bound && !has_dynamic_groups(layout)};
  }
  if (!workload_.is_step()) return {both_passes(attention.begin()->second)};
  steps_.trim();
  const WholeStep whole = time_whole_step(Step(layout, &steps_), attention, costs_, Engine::analytical, detail);
  spend(work_of_a_step * std::max<Count>(1, std::ssize(attention.chunks)) + whole.tasks_timed / tasks_for_an_operation);
  return {whole.time.time, whole.is_bound};
}

Memory Bounds::memory_with(const Scenario& layout, const AttentionCosts& attention) {
  if (layout.data.lengths) return memory_with(with_one_pack(layout), attention);
  if (!layout.workload.is_step()) {
    return {.peak = attention.begin()->second.buffers + layout.software.runtime_memory,
            .usable = usable_memory_of(layout.gpu)};
  }
  spend(work_of_a_memory);
  steps_.trim();
  return step_memory(Step(layout, &steps_), attention);
}

}  // namespace seqplan
