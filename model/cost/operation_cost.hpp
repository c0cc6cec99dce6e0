// What an operation costs on the host and, for a kernel, on the device. Both engines use these and nothing else.
#pragma once

#include "model/cost/profile.hpp"
#include "model/schedule/layer_op.hpp"
#include "model/schedule/program.hpp"

namespace seqplan {

struct KernelCost {
  Seconds time;
  double slowdown = 0;         // while an exchange runs beside it
  double holds_up = 0;         // the fraction of its time for which an exchange issued just before it cannot start
  double holds_up_queued = 0;  // the same for one that has another exchange queued behind it
  Count pairs = 0;
  Bytes workspace;
};

class OperationCosts {
 public:
  explicit OperationCosts(const Scenario& scenario);

  [[nodiscard]] const Profile& profile() const { return profile_; }
  // In a step it has issued the layer before, so no operation waits for it unless the whole layer does.
  [[nodiscard]] bool host_runs_ahead() const { return in_step_; }
  // Of one call in attention's schedule.
  [[nodiscard]] Seconds schedule_call_time() const;
  // Of a layer's operation. Self-attention has that of its program, and gets 0.
  [[nodiscard]] Seconds host_time(const LayerOp& op) const;
  // Of FSDP, around a layer's gather or reduction.
  [[nodiscard]] Seconds hook_time() const;
  [[nodiscard]] Seconds host_time(const Program& program, const Action& action) const;

  [[nodiscard]] KernelCost kernel(const Program& program, const Mask& mask, const Action& action) const;
  // Padding heads take the kernel's time like any others, but hold no pairs.
  [[nodiscard]] KernelCost attention(const AttentionCall& call, Count real_heads) const;
  [[nodiscard]] KernelCost streaming(double bytes, double launches = 1) const;
  // A quantised GEMM must be in a dtype that the scenario's weights have. That of routed experts is grouped even if it
  // has one group.
  [[nodiscard]] Seconds matrix(const Gemm& gemm, Weights weights = Weights::split) const;
  // Of a layer's operation. Exchanges and self-attention have costs of their own, and get 0.
  [[nodiscard]] Seconds kernel(const LayerOp& op) const;

 private:
  [[nodiscard]] Seconds call_time() const;
  [[nodiscard]] KernelCost attention(const Program& program, const Mask& mask, Pass pass, const View& q, const View& k,
                                     const View& v) const;
  [[nodiscard]] Seconds elementwise(const Elementwise& work, Weights weights) const;
  // The factor on a fitted efficiency.
  [[nodiscard]] double rate_in(Dtype dtype) const {
    return profile_.sustained_compute * (dtype == Dtype::fp32 ? profile_.fp32_rate : 1);
  }
  [[nodiscard]] Bandwidth streaming_rate() const { return gpu_.memory_bandwidth * profile_.streaming.efficiency; }

  // What prices depend on. Members are named after those of Software, whose rules would be slow to copy.
  struct HostOptions {
    bool ideal;
    bool cuda_graphs;
    Seconds host_cost;
    Seconds message_cost;
    Seconds schedule_cost;
    Seconds slice_cost;
    Seconds collective_cost;
    Seconds gather_cost;
    Seconds hook_cost;
    double lost_overlap;
    int merge_kernels;
    double merge_traffic;
    double packed_passes;
    int packed_calls;
  };

  Gpu gpu_;
  HostOptions software_;
  Profile profile_;
  bool in_step_;
  double host_speed_;  // 1 outside a whole step
  Dtype linear_dtype_;
  bool has_fp8_cache_;
  bool attends_to_latent_;
};

// The links of the scenario's cp group.
Network network_of(const Scenario& scenario);

}  // namespace seqplan
