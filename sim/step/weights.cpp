#include "sim/step/weights.hpp"

#include <algorithm>

namespace seqplan {
namespace {

// AdamW keeps two moments in fp32, and a master copy unless the weights are fp32 themselves.
constexpr double moment_bytes = 8;
constexpr double master_bytes = 4;

}  // namespace

StageWeights::StageWeights(const Scenario& scenario, const Stage& stage)
    : scenario_(scenario),
      zero_(scenario.workload.trains() || scenario.parallel.zero == 3 ? scenario.parallel.zero : 0),
      keeps_whole_(scenario.workload.trains() && scenario.parallel.pp > 1),
      gradient_bytes_(element_bytes(scenario.software.grad_dtype.value_or(scenario.workload.dtype))) {
  const Workload& workload = scenario.workload;
  const Groups groups(scenario);
  const double plain = element_bytes(workload.dtype);
  const double linear = workload.trains() ? plain : element_bytes(workload.linear_dtype.value_or(workload.dtype));
  // Training gathers even from one GPU, since that is where the fp32 weights are narrowed.
  const auto if_gathered = [&](double parameters, Group copies) {
    return copies.size > 1 || workload.trains() ? parameters : 0;
  };
  units_.reserve(1 + 2 * stage.layers.size());
  units_.push_back({end_parameters(scenario, stage), plain, groups.copies});
  gathered_ends_ = if_gathered(units_.back().parameters, groups.copies) * plain;
  for (const auto& [kind, count] : stage.layers) {
    const Parameters each = parameters_of(scenario.model, kind, cut_of(scenario));
    units_.push_back({each.shared, linear, groups.copies, count});
    units_.push_back({each.experts, linear, groups.expert_copies, count});
    layers_ += count;
    const double gathered =
        if_gathered(each.shared, groups.copies) + (groups.expert_copies.size > 1 ? each.experts : 0);
    largest_layer_ = std::max(largest_layer_, gathered);
    largest_gathered_ = std::max(largest_gathered_, gathered * linear);
  }
}

double StageWeights::parameters(bool sharded) const {
  double sum = 0;
  for (const Unit& unit : units_) sum += unit.parameters * unit.count / (sharded ? unit.copies.size : 1);
  return sum;
}

double StageWeights::working_copy(bool sharded) const {
  double sum = 0;
  for (const Unit& unit : units_) {
    sum += unit.parameters * unit.weight_bytes * unit.count / (sharded ? unit.copies.size : 1);
  }
  return sum;
}

double StageWeights::one_denoiser() const { return working_copy(zero_ == 3); }

double StageWeights::weights() const {
  const bool trains = scenario_.workload.trains();
  const double resident = scenario_.parallel.offload || trains ? 1 : scenario_.model.denoisers;
  if (zero_ < 3) return working_copy(false) * resident;
  // The ends stay gathered throughout, beside the layer in hand and the next one.
  const double gathered =
      keeps_whole_ ? working_copy(false) : gathered_ends_ + std::min(layers_, 2) * largest_gathered_;
  return gathered + (trains ? parameters(true) * master_bytes : working_copy(true) * resident);
}

double StageWeights::gradients() const {
  if (!scenario_.workload.trains()) return 0;
  const double shard = zero_ >= 2 ? parameters(true) : 0;
  return (shard + (reduces_each_pass() ? 0 : parameters(false))) * gradient_bytes_;
}

double StageWeights::optimizer() const {
  if (!scenario_.workload.trains()) return 0;
  const bool has_master = zero_ < 3 && scenario_.workload.dtype != Dtype::fp32;
  return updated_parameters() * (moment_bytes + (has_master ? master_bytes : 0));
}

double StageWeights::unreduced_gradients() const {
  return scenario_.workload.trains() && reduces_each_pass() ? largest_layer_ * gradient_bytes_ : 0;
}

Traffic StageWeights::gather(Collectives& collectives) const {
  Traffic traffic;
  for (const Unit& unit : units_) {
    traffic += collectives.all_gather(unit.copies, unit.parameters * unit.weight_bytes) * unit.count;
  }
  return traffic;
}

Traffic StageWeights::reduce(Collectives& collectives) const {
  Traffic traffic;
  for (const Unit& unit : units_) {
    const double bytes = unit.parameters * gradient_bytes_;
    traffic +=
        (zero_ == 0 ? collectives.all_reduce(unit.copies, bytes) : collectives.reduce_scatter(unit.copies, bytes)) *
        unit.count;
  }
  return traffic;
}

}  // namespace seqplan
