#include <algorithm>
#include <numeric>
#include <utility>

#include "model/layers/layers.hpp"
#include "sim/planner/choices.hpp"
#include "sim/planner/open_values.hpp"
#include "sim/planner/pipeline_choices.hpp"
#include "sim/step/step.hpp"

namespace seqplan {
namespace {

std::vector<int> zero_stages(const Scenario& scenario) {
  const int present = scenario.parallel.zero;
  const bool trains = scenario.workload.trains();
  const bool has_copies = scenario.cp() * scenario.parallel.dp * scenario.parallel.cfg > 1;
  // In inference, only stage 3 differs from the others.
  const std::vector<int> stages = trains ? std::vector{1, 2, 3, 0} : std::vector{1, 3};
  return values_of(scenario, "parallel.zero", present, stages, scenario.workload.is_step() && (trains || has_copies));
}

// All copies, or as many as one domain holds.
std::vector<std::optional<int>> zero_groups(const Scenario& scenario, int zero) {
  const int near = domain_size(scenario.cluster, scenario.intranode) / scenario.parallel.tp;
  int group = std::max(1, near);
  while (scenario.weight_copies() % group != 0) --group;
  if (zero < 3 || !is_free(scenario, "parallel.zero_group", "hsdp") || group == 1 || scenario.weight_copies() <= near)
    return {scenario.parallel.zero_group};
  return {std::nullopt, group};
}

// Offloading a state that takes under a tenth of the memory would seldom make a layout fit.
std::vector<bool> optimizer_offloads(const Scenario& scenario) {
  if (!is_free(scenario, "training.offload_optimizer", "offload-optimizer"))
    return {scenario.training.offload_optimizer};
  if (scenario.training.lora_rank > 0) return {false};
  constexpr double state_bytes = 12;
  const double each = state_bytes * real(parameter_count(scenario.model)) / real(scenario.gpus_used());
  if (each < real(scenario.gpu.memory.value()) / 10) return {false};
  return {false, true};
}

std::vector<bool> ffn_tilings(const Scenario& scenario) {
  if (is_free(scenario, "training.tiled_ffn", "tiled-ffn") && scenario.model.has(FeedForward::dense))
    return {false, true};
  return {scenario.training.tiled_ffn};
}

std::vector<bool> vae_splits(const Scenario& scenario) {
  const bool matters = is_free(scenario, "parallel.split_vae", "split-vae", WorkloadKind::diffusion) &&
                       vae_of(scenario) != nullptr && scenario.gpus_of_a_sample() > 1;
  return values_of(scenario, "parallel.split_vae", scenario.parallel.split_vae, {false, true}, matters);
}

// Tiles repeat their overlaps, so they are tried only where the VAE takes over a twentieth of the memory without.
std::vector<bool> vae_tilings(Scenario scenario, const StepChoice& choice) {
  if (!is_free(scenario, "parallel.tile_vae", "tile-vae", WorkloadKind::diffusion) || vae_of(scenario) == nullptr)
    return {scenario.parallel.tile_vae};
  scenario.parallel.split_vae = choice.split_vae;
  scenario.parallel.tile_vae = false;
  if (Step(scenario).vae().activations < real(scenario.gpu.memory.value()) / 20) return {false};
  return {false, true};
}

std::vector<bool> weight_streamings(const Scenario& scenario, const StepChoice& choice) {
  if (is_free(scenario, "parallel.stream_weights", "stream-weights", WorkloadKind::diffusion)) {
    // Weights that take under a third of the memory would seldom keep a layout from fitting.
    const double bytes = real(parameter_count(scenario.model)) * element_bytes(scenario.non_expert_dtype());
    if (bytes > real(scenario.gpu.memory.value()) / 3) return {false, true};
  }
  if (!is_free(scenario, "parallel.stream_weights", "stream-weights")) return {scenario.parallel.stream_weights};
  const bool is_updated_on_host = choice.training.offload_optimizer || choice.training.lora_rank > 0;
  return choice.zero == 3 && scenario.parallel.pp == 1 && is_updated_on_host ? std::vector{false, true}
                                                                             : std::vector{false};
}

RecomputeLevels levels_of(const Scenario& scenario) {
  const Parallel& parallel = scenario.parallel;
  StepChoice first{
      .last_stage_layers = parallel.last_stage_layers, .offload = parallel.offload, .training = scenario.training};
  const bool offloads = is_free(scenario, "training.offload_activations", "offload-activations");
  first.training.offload_activations &= !offloads;
  // It is both quicker and smaller.
  if (is_free(scenario, "training.logits", "chunked-logits")) first.training.logits = Logits::chunked;
  RecomputeLevels levels{first};
  const auto next = [&]() -> StepChoice& { return levels.emplace_back(levels.back()); };

  if (scenario.workload.trains() && !is_pinned(scenario, "training.recompute")) {
    levels.back().training.recompute = Recompute::none;
    next().training.recompute = Recompute::selective;
    next().training.recompute = Recompute::full;
  }
  for (StepChoice& level : levels) {
    level.may_spare_layers = level.training.recompute != Recompute::none &&
                             is_free(scenario, "training.recompute_layers", "some-layers-recompute");
  }
  if (offloads) next().training.offload_activations = true;

  const bool has_idle_models =
      scenario.model.denoisers > 1 || text_encoders_of(scenario) != nullptr || vae_of(scenario) != nullptr;
  if (scenario.workload.kind == WorkloadKind::diffusion && has_idle_models &&
      !is_pinned(scenario, "parallel.offload")) {
    levels.back().offload = false;
    next().offload = true;
  }
  return levels;
}

}  // namespace

void StepChoice::apply_to(Layout& layout) const {
  layout.parallel.ep = ep;
  layout.parallel.zero = zero;
  layout.parallel.offload = offload;
  layout.parallel.virtual_stages = virtual_stages;
  layout.parallel.last_stage_layers = last_stage_layers;
  layout.parallel.zero_group = zero_group;
  layout.parallel.stream_weights = stream_weights;
  layout.parallel.tile_vae = tile_vae;
  layout.parallel.split_vae = split_vae;
  layout.training = training;
}

std::vector<int> expert_degrees(const Scenario& scenario) {
  const Parallel& parallel = scenario.parallel;
  const bool routes = scenario.workload.is_step() && scenario.model.has(FeedForward::experts) &&
                      scenario.software.framework->supports("ep");
  const Count groups = std::gcd<Count>(scenario.model.experts, scenario.cp() * parallel.tp * parallel.dp);
  return values_of(scenario, "parallel.ep", parallel.ep, divisors(static_cast<int>(groups)), routes);
}

RecomputeLevels with_ep(RecomputeLevels levels, int ep) {
  for (StepChoice& level : levels) level.ep = ep;
  return levels;
}

RecomputeLevels bounding_levels(const Scenario& scenario) {
  RecomputeLevels levels = levels_of(scenario);
  // Even where the kind of recomputation is pinned, some layers may go without.
  if (const StepChoice first = levels.front(); first.may_spare_layers || first.training.recompute_layers)
    levels.insert(levels.begin(), first)->training.recompute = Recompute::none;
  for (StepChoice& level : levels) level.training.recompute_layers.reset();
  RecomputeLevels all;
  for (const bool tiles : ffn_tilings(scenario)) {
    for (const StepChoice& level : levels) all.emplace_back(level).training.tiled_ffn = tiles;
  }
  return all;
}

std::vector<StepChoice> ways_to_hold_the_state(const Scenario& scenario) {
  const Parallel& parallel = scenario.parallel;
  StepChoice way{
      .virtual_stages = parallel.virtual_stages, .zero_group = parallel.zero_group, .training = scenario.training};
  const bool may_offload = is_free(scenario, "training.offload_optimizer", "offload-optimizer");
  std::vector<StepChoice> ways;
  std::vector<int> stages = zero_stages(scenario);
  // ZeRO 0 holds more than ZeRO 1, and so do the others in a pipeline, which keeps its weights and gradients whole.
  if (stages.size() > 1)
    std::erase_if(stages, [&](int zero) { return zero == 0 || (zero > 1 && scenario.parallel.pp > 1); });
  for (const int zero : stages) {
    for (const bool offloads :
         may_offload ? std::vector{false, true} : std::vector{scenario.training.offload_optimizer}) {
      way.zero = zero;
      way.training.offload_optimizer = offloads;
      for (const bool streams : weight_streamings(scenario, way)) ways.emplace_back(way).stream_weights = streams;
    }
  }
  return ways;
}

std::vector<RecomputeLevels> step_choices(const Scenario& scenario) {
  const Parallel& parallel = scenario.parallel;
  std::vector<RecomputeLevels> variants{with_ep(levels_of(scenario), parallel.ep)};
  const auto vary = [&](const auto& values_for, const auto& set) {
    for (const RecomputeLevels& variant : std::exchange(variants, {})) {
      for (const auto value : values_for(variant.front())) {
        for (StepChoice& level : variants.emplace_back(variant)) set(level, value);
      }
    }
  };
  const auto always = [](const auto& values) { return [values](const StepChoice& /*choice*/) { return values; }; };
  vary(always(zero_stages(scenario)), [](StepChoice& level, int zero) { level.zero = zero; });
  vary(always(virtual_stage_counts(scenario)), [](StepChoice& level, int count) { level.virtual_stages = count; });
  if (parallel.pp > 1 && is_free(scenario, "parallel.last_stage_layers", "last-stage-layers"))
    balance_stages(variants, scenario);
  vary([&](const StepChoice& choice) { return zero_groups(scenario, choice.zero); },
       [](StepChoice& level, std::optional<int> group) { level.zero_group = group; });
  vary(always(optimizer_offloads(scenario)),
       [](StepChoice& level, bool offloads) { level.training.offload_optimizer = offloads; });
  vary(always(ffn_tilings(scenario)), [](StepChoice& level, bool tiles) { level.training.tiled_ffn = tiles; });
  vary([&](const StepChoice& choice) { return weight_streamings(scenario, choice); },
       [](StepChoice& level, bool streams) { level.stream_weights = streams; });
  if (scenario.workload.kind != WorkloadKind::diffusion) return variants;
  // Streaming already keeps idle models in host memory.
  for (RecomputeLevels& levels : variants) levels.resize(levels.front().stream_weights ? 1 : levels.size());
  vary(always(vae_splits(scenario)), [](StepChoice& level, bool splits) { level.split_vae = splits; });
  vary([&](const StepChoice& choice) { return vae_tilings(scenario, choice); },
       [](StepChoice& level, bool tiles) { level.tile_vae = tiles; });
  return variants;
}

}  // namespace seqplan
