// A layout as the keys that give it.
#include "model/data/packing.hpp"
#include "sim/planner/choices.hpp"

namespace seqplan {
namespace {

template <class Enum>
Value name_in(Enum value, std::initializer_list<const char*> names) {
  return {std::string(*(names.begin() + static_cast<int>(value)))};
}

void add_step_settings(Entries& settings, const Scenario& scenario) {
  const Parallel& parallel = scenario.parallel;
  settings.insert(settings.end(), {{"parallel.pp", {Count{parallel.pp}}},
                                   {"parallel.ep", {Count{parallel.ep}}},
                                   {"parallel.zero", {Count{parallel.zero}}}});
  if (scenario.workload.has_kv_cache()) {
    settings.insert(settings.end(),
                    {{"parallel.dcp", {Count{parallel.dcp}}},
                     {"parallel.dcp_merge", name_in(parallel.dcp_merge, {"reduce-scatter", "all-to-all"})}});
  }
  if (scenario.workload.kind == WorkloadKind::diffusion) {
    settings.insert(settings.end(), {{"parallel.cfg", {Count{parallel.cfg}}},
                                     {"parallel.offload", {parallel.offload}},
                                     {"parallel.stream_weights", {parallel.stream_weights}},
                                     {"parallel.tile_vae", {parallel.tile_vae}},
                                     {"parallel.split_vae", {parallel.split_vae}}});
  }
  if (scenario.workload.trains()) {
    settings.insert(settings.end(),
                    {{"training.recompute", name_in(scenario.training.recompute, {"none", "selective", "full"})},
                     {"training.micro_batch", {Count{scenario.training.micro_batch}}},
                     {"training.logits", name_in(scenario.training.logits, {"chunked", "full"})},
                     {"parallel.virtual_stages", {Count{parallel.virtual_stages}}},
                     {"parallel.stream_weights", {parallel.stream_weights}},
                     {"training.offload_activations", {scenario.training.offload_activations}},
                     {"training.offload_optimizer", {scenario.training.offload_optimizer}},
                     {"training.tiled_ffn", {scenario.training.tiled_ffn}}});
    if (const auto layers = parallel.last_stage_layers)
      settings.push_back({"parallel.last_stage_layers", {Count{*layers}}});
    if (parallel.zero_group) settings.push_back({"parallel.zero_group", {Count{*parallel.zero_group}}});
    if (const auto layers = scenario.training.recompute_layers)
      settings.push_back({"training.recompute_layers", {Count{*layers}}});
  }
}

}  // namespace

Entries layout_settings(const Scenario& scenario) {
  const UlyssesOptions& ulysses = scenario.ulysses;
  const RingOptions& ring = scenario.ring;
  Entries settings{{"ulysses.degree", {Count{ulysses.degree}}},
                   {"ring.degree", {Count{ring.degree}}},
                   {"tiling.degree", {Count{scenario.tiling.degree}}},
                   {"parallel.placement", name_in(scenario.parallel.placement, {"ulysses-first", "ring-first"})},
                   {"ring.layout", name_in(ring.layout, {"zigzag", "contiguous", "striped", "ptrr"})},
                   {"ring.exchange", name_in(ring.exchange, {"p2p", "all-gather", "pass-q"})},
                   {"ring.inner", {Count{ring.inner.value_or(ring.degree)}}},
                   {"ring.heads_per_gather", {Count{ring.heads_per_gather.value_or(scenario.kv_heads_in_ring())}}},
                   {"ulysses.chunks", {Count{ulysses.chunks}}},
                   {"ulysses.merge_qkv", {ulysses.merge_qkv}},
                   {"ulysses.exchange", name_in(ulysses.exchange, {"all-to-all", "round-robin"})},
                   {"ulysses.uneven_heads", name_in(ulysses.uneven_heads, {"refuse", "pad"})},
                   {"parallel.tp", {Count{scenario.parallel.tp}}},
                   {"parallel.dp", {Count{scenario.parallel.dp}}}};
  if (packs_documents(scenario)) settings.push_back({"ring.per_document", {scenario.cuts_documents()}});
  if (scenario.workload.is_step()) add_step_settings(settings, scenario);
  if (scenario.workload.serves()) settings.push_back({"workload.batch", {Count{scenario.workload.batch}}});
  if (scenario.data.lengths) settings.push_back({"data.balance", {std::string(name_of(scenario.batching.balance))}});
  if (const auto budget = scenario.batching.token_budget) settings.push_back({"data.token_budget", {*budget}});
  return settings;
}

}  // namespace seqplan
