#include "model/cost/operation_cost.hpp"

#include <algorithm>

#include "model/base/overloaded.hpp"
#include "model/base/small_vector.hpp"
#include "model/cost/run_factors.hpp"
#include "model/cost/sparse_cost.hpp"

namespace seqplan {
namespace {

double bytes_in(const Program& program, const View& view) { return real(program.bytes(view).value()); }

// A copy picks its cells by label, so it may read only a part of each source.
double bytes_read(const Program& program, const View& from, const View& to) {
  const std::span<const int> wanted = program.heads(to);
  const std::span<const int> offered = program.heads(from);
  double share = std::min(1.0, real(to.rows.size()) / real(from.rows.size()));
  if (!offered.empty() && !std::ranges::equal(wanted, offered)) {
    SmallVector<bool, 128> is_wanted(std::ranges::max(offered) + 1, false);
    for (const int head : wanted) {
      if (head != blank && head < std::ssize(is_wanted)) is_wanted[head] = true;
    }
    const auto taken = std::ranges::count_if(offered, [&](int head) { return head != blank && is_wanted[head]; });
    share *= real(taken) / real(std::ssize(offered));
  }
  return share * bytes_in(program, from);
}

double slices_in(const Program& program, const Action& action) {
  double slices = 0;
  for_each_access(action, [&](const Access& access) {
    if (access.view.rows.size() < program.buffer(access.view).tokens.size()) ++slices;
  });
  return slices;
}

int calls_for(const std::vector<Message>& messages, int rank, bool stacked) {
  int calls = 0;
  for (auto message = messages.begin(); message != messages.end(); ++message) {
    const bool joins_another = stacked && std::ranges::find(messages, message->peer, &Message::peer) != message;
    if (message->peer != rank && !joins_another) ++calls;
  }
  return calls;
}

}  // namespace

OperationCosts::OperationCosts(const Scenario& scenario)
    : gpu_(scenario.gpu),
      software_{.ideal = scenario.software.ideal,
                .cuda_graphs = scenario.software.cuda_graphs,
                .host_cost = scenario.software.host_cost,
                .message_cost = scenario.software.message_cost,
                .schedule_cost = scenario.software.schedule_cost,
                .slice_cost = scenario.software.slice_cost,
                .collective_cost = scenario.software.collective_cost,
                .gather_cost = scenario.software.gather_cost,
                .hook_cost = scenario.software.hook_cost,
                .lost_overlap = lost_overlap_in_force(scenario),
                .merge_kernels = scenario.software.merge_kernels,
                .merge_traffic = scenario.software.merge_traffic,
                .packed_passes = scenario.software.packed_passes,
                .packed_calls = scenario.cp() > 1 && (!scenario.mask.documents.empty() || scenario.mask.document_length)
                                    ? scenario.software.packed_calls
                                    : 0},
      profile_(software_.ideal ? Profile{} : profile_of(scenario)),
      in_step_(scenario.workload.is_step()),
      host_speed_((in_step_ ? scenario.cluster.host_speed : 1) / host_factor(scenario)),
      linear_dtype_(scenario.workload.linear_dtype.value_or(scenario.workload.dtype)),
      has_fp8_cache_(scenario.workload.kv_dtype == Dtype::fp8),
      attends_to_latent_(scenario.workload.kind == WorkloadKind::decode && scenario.model.kv_rank > 0) {}

Seconds OperationCosts::call_time() const {
  return software_.ideal || software_.cuda_graphs ? Seconds() : software_.host_cost / host_speed_;
}

Seconds OperationCosts::schedule_call_time() const {
  return software_.ideal || software_.cuda_graphs ? Seconds() : call_time() + software_.schedule_cost / host_speed_;
}

Seconds OperationCosts::hook_time() const {
  return software_.ideal || software_.cuda_graphs ? Seconds() : software_.hook_cost / host_speed_;
}

Seconds OperationCosts::host_time(const LayerOp& op) const {
  if (software_.ideal || software_.cuda_graphs || std::holds_alternative<SelfAttention>(op.work)) return {};
  if (const auto* work = std::get_if<Elementwise>(&op.work)) return call_time() * work->launches;
  const auto* collective = std::get_if<Collective>(&op.work);
  const bool has_peers = collective != nullptr && collective->channel.axis != Axis::none;
  return call_time() + (has_peers ? software_.collective_cost / host_speed_ : Seconds());
}

Seconds OperationCosts::host_time(const Program& program, const Action& action) const {
  if (software_.ideal || software_.cuda_graphs) return {};
  const Seconds call = software_.host_cost + software_.schedule_cost;
  const auto* exchange = std::get_if<Exchange>(&action);
  if (exchange == nullptr) {
    const Seconds slicing =
        software_.slice_cost > Seconds() ? software_.slice_cost * slices_in(program, action) : Seconds();
    const bool attends = std::holds_alternative<Attend>(action) || std::holds_alternative<AttendBackward>(action);
    const int calls = std::holds_alternative<Merge>(action) ? software_.merge_kernels : 1;
    return (slicing + call * (calls + (attends ? software_.packed_calls : 0))) / host_speed_;
  }
  if (exchange->pattern != Pattern::send_receive) {
    const auto is_k_or_v = [&](const Message& message) { return has_kv_heads(program.buffer(message.view).role); };
    const Count gathered =
        exchange->pattern == Pattern::all_gather ? std::ranges::count_if(exchange->sends, is_k_or_v) : 0;
    return (call + software_.collective_cost + software_.gather_cost * real(gathered)) / host_speed_;
  }
  const int calls = calls_for(exchange->sends, program.rank, exchange->stacked) +
                    calls_for(exchange->receives, program.rank, exchange->stacked);
  return (call + software_.message_cost * calls) / host_speed_;
}

KernelCost OperationCosts::attention(const Program& program, const Mask& mask, Pass pass, const View& q, const View& k,
                                     const View& v) const {
  const AttentionCall call{.pass = pass,
                           .batch = program.batch,
                           .heads = q.heads.size(),
                           .kv_heads = k.heads.size(),
                           .head_dim = program.buffer(q).width,
                           .v_head_dim = program.buffer(v).width,
                           .dtype = program.buffer(q).dtype,
                           .queries = q.rows.size(),
                           .tiles = program.tiles(mask, q, k),
                           .kv_dtype = has_fp8_cache_ ? Dtype::fp8 : program.buffer(q).dtype,
                           .values_in_keys = attends_to_latent_};
  KernelCost cost = attention(call, call.heads - std::ranges::count(program.heads(q), blank));
  if (software_.packed_passes > 0 && mask.document_ends.size() > 1) {
    // O has the size of Q but for its width, and a gradient that of its tensor.
    const double written = pass == Pass::forward ? bytes_in(program, q) * call.v_head_dim / call.head_dim
                                                 : bytes_in(program, q) + bytes_in(program, k) + bytes_in(program, v);
    cost.time += streaming(written * software_.packed_passes).time;
  }
  if (pass == Pass::backward && !software_.ideal) {
    // Backward sums dQ in fp32, and under GQA keeps each query head's dK and dV until it adds them up.
    const Count summed_rows = call.queries + (call.kv_heads < call.heads ? k.rows.size() : 0);
    cost.workspace = vector_bytes(Dtype::fp32, call.head_dim) * (summed_rows * call.heads * call.batch);
  }
  return cost;
}

KernelCost OperationCosts::attention(const AttentionCall& call, Count real_heads) const {
  const Count pairs = count_pairs(call.tiles) * real_heads * call.batch;
  if (software_.ideal) {
    return {
        .time = flops_per_pair(call.pass, call.head_dim, call.v_head_dim) * real(pairs) / peak_for(call.kv_dtype, gpu_),
        .pairs = pairs};
  }
  KernelCurve curve = profile_.attention.at(static_cast<std::size_t>(call.pass));
  if (profile_.decode && call.pass == Pass::forward) {
    // It is too short, and waits too much for memory, to meet the power limit.
    const double efficiency = curve.efficiency * rate_in(call.dtype) / profile_.sustained_compute;
    return {.time = decode_time(decode_work_of(call), *profile_.decode, gpu_, efficiency),
            .slowdown = profile_.slowdown_beside_exchange,
            .pairs = pairs};
  }
  curve.efficiency *= rate_in(call.dtype) * (call.pass == Pass::backward ? profile_.sustained_backward : 1);
  const KernelWork work = work_of(call);
  const double holds_up = software_.lost_overlap * crowded_fraction(work, gpu_);
  Seconds time = attention_time(work, curve, gpu_, streaming_rate());
  if (call.kv_dtype == Dtype::fp8) time = profile_.fp8_attention.time(time, work.traffic / gpu_.memory_bandwidth);
  if (profile_.sage) time = profile_.sage->time(time, work.traffic / gpu_.memory_bandwidth);
  return {.time = time,
          .slowdown = profile_.slowdown_beside_exchange,
          .holds_up = holds_up,
          .holds_up_queued = holds_up * profile_.queued_delay,
          .pairs = pairs};
}

KernelCost OperationCosts::streaming(double bytes, double launches) const {
  if (software_.ideal) return {};
  return {.time = profile_.streaming.time(bytes, launches, gpu_)};
}

Seconds OperationCosts::matrix(const Gemm& gemm, Weights weights) const {
  if (software_.ideal) return gemm.flops() / peak_for(gemm.dtype, gpu_);
  MatrixCurve curve = is_quantised(gemm.dtype) ? profile_.quantised_matrix : profile_.matrix;
  if (is_quantised(gemm.dtype) && gemm.dtype != linear_dtype_) curve = profile_.non_expert_matrix.value_or(curve);
  if (weights == Weights::routed && profile_.experts)
    return experts_time(gemm, *profile_.experts, gpu_, curve.efficiency, rate_in(gemm.dtype));
  const bool is_grouped = gemm.groups > 1 || weights == Weights::routed;
  if (is_grouped) curve = profile_.grouped.applied_to(curve);
  curve.efficiency *= rate_in(gemm.dtype);
  const std::optional<ThinCurve>& thin = is_quantised(gemm.dtype) ? profile_.quantised_thin : profile_.thin;
  const Seconds time = thin && !is_grouped
                           ? thin_time(gemm, *thin, curve, gpu_)
                           : matrix_time(gemm, curve, gpu_, gpu_.memory_bandwidth * profile_.reading_efficiency);
  if (!profile_.unpacking_per_ns || !has_4_bits(gemm.dtype) || is_quantised(computed_in(gemm.dtype, gpu_))) return time;
  const double unpacking_ns = gemm.groups * gemm.n * gemm.k / (*profile_.unpacking_per_ns * gpu_.sms);
  return std::max(time, Seconds(curve.launch_us * 1e-6 + unpacking_ns * 1e-9));
}

Seconds OperationCosts::elementwise(const Elementwise& work, Weights weights) const {
  if (weights == Weights::routed && profile_.experts) return profile_.experts->routing_time(work.bytes, gpu_);
  return streaming(work.bytes, work.launches).time;
}

Seconds OperationCosts::kernel(const LayerOp& op) const {
  const auto cross_attention = [&](const CrossAttention& work) {
    if (work.keys == 0) return Seconds();
    const AttentionCall call{.pass = op.pass,
                             .batch = work.batch,
                             .heads = work.heads,
                             .kv_heads = work.kv_heads,
                             .head_dim = work.head_dim,
                             .v_head_dim = work.v_head_dim,
                             .dtype = work.dtype,
                             .queries = work.queries,
                             .tiles = {plain_tile(work.queries, work.keys, false)}};
    return attention(call, call.heads).time;
  };
  const auto gemm = [&](const Gemm& work) {
    if (work.m * work.n * work.k == 0) return Seconds();
    return matrix(work, op.weights) / (op.convolves_time ? profile_.conv3d_efficiency : 1);
  };
  const auto scan = [&](const Scan& work) {
    return software_.ideal ? work.flops / gpu_.peak : scan_time(work, profile_.scan, gpu_);
  };
  const auto sparse = [&](const SparseAttention& work) {
    if (software_.ideal) return work.pair_flops() * work.pairs / peak_for(work.dtype, gpu_);
    return sparse_time(work, op.pass, profile_, gpu_);
  };
  return std::visit(Overloaded{gemm, [&](const Elementwise& work) { return elementwise(work, op.weights); },
                               [&](const HostGap& work) {
                                 return software_.ideal || (software_.cuda_graphs && !work.outside_graphs) ? Seconds()
                                                                                                           : work.time;
                               },
                               scan, cross_attention, sparse, [](const auto& /*other*/) { return Seconds(); }},
                    op.work);
}

KernelCost OperationCosts::kernel(const Program& program, const Mask& mask, const Action& action) const {
  return std::visit(
      Overloaded{
          [&](const Attend& op) { return attention(program, mask, Pass::forward, op.q, op.k, op.v); },
          [&](const AttendBackward& op) { return attention(program, mask, Pass::backward, op.q, op.k, op.v); },
          [&](const Merge& op) {
            const double fused =
                bytes_in(program, op.partial_o) + 2 * bytes_in(program, op.o) + 3 * bytes_in(program, op.lse);
            return streaming(fused * software_.merge_traffic, software_.merge_kernels);
          },
          [&](const Combine& op) {
            return streaming(bytes_in(program, op.partial_o) + bytes_in(program, op.partial_lse) +
                             bytes_in(program, op.o) + bytes_in(program, op.lse));
          },
          [&](const Accumulate& op) { return streaming(bytes_in(program, op.from) + 2 * bytes_in(program, op.into)); },
          [&](const Copy& op) {
            double bytes = bytes_in(program, op.to);
            for (const View& from : op.from) bytes += bytes_read(program, from, op.to);
            return streaming(bytes);
          },
          [](const Exchange&) { return KernelCost{}; }},
      action);
}

Network network_of(const Scenario& scenario) {
  GpuGrid layout{scenario.parallel.tp, static_cast<int>(scenario.cp()), static_cast<int>(scenario.replicas())};
  // The ranks of a dcp group are neighbours.
  if (const int dcp = scenario.dcp_in_attention(); dcp > 1)
    layout = {1, dcp, static_cast<int>(scenario.gpus_used() / dcp)};
  layout.sends_in_turns = scenario.software.ungrouped_pairs && scenario.token_shards() == 1 &&
                          scenario.ulysses_in_force().exchange == UlyssesExchange::round_robin;
  return {scenario.cluster, scenario.intranode_in_force(), scenario.internode, layout};
}

}  // namespace seqplan
