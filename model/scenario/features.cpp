#include "model/scenario/features.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <numeric>
#include <stdexcept>

#include "model/scenario/rules.hpp"

namespace seqplan {
namespace {

// -1 where it shards nothing.
int zero_in_force(const Scenario& scenario) {
  const Parallel& parallel = scenario.parallel;
  const bool counts = scenario.workload.trains() || (scenario.workload.is_step() && parallel.zero == 3);
  return counts && scenario.cp() * parallel.dp * parallel.cfg > 1 ? parallel.zero : -1;
}

}  // namespace

Features features_of(const Scenario& scenario) {
  const UlyssesOptions ulysses = scenario.ulysses_in_force();
  const RingOptions ring = scenario.ring_in_force();
  const MaskRules& mask = scenario.mask;
  const Workload& workload = scenario.workload;
  const bool has_ring = ring.degree > 1;
  const int heads = scenario.local_heads();
  const int kv_heads = scenario.local_kv_heads();
  const Count length = workload.cached_tokens + workload.seq_len;
  const Count heads_each = ceil_div(heads, ulysses.degree);
  const bool step = workload.is_step();
  const bool trains = workload.trains();
  const Recompute recompute = trains ? scenario.training.recompute : Recompute::none;
  const int zero = zero_in_force(scenario);
  const bool pads_heads = !heads_divide(heads, kv_heads, ulysses.degree);
  return {
      {"cp", scenario.cp() > 1},
      {"tp", scenario.parallel.tp > 1},
      {"dp", scenario.parallel.dp > 1},
      {"pp", scenario.parallel.pp > 1},
      {"ep", step && scenario.parallel.ep > 1},
      {"cfg", scenario.parallel.cfg > 1},
      {"training", trains},
      {"sharded-optimizer", trains && scenario.parallel.zero > 0},
      {"sharded-gradients", trains && scenario.parallel.zero == 2},
      {"fp8-linear", step && workload.linear_dtype == Dtype::fp8},
      {"offload", step && scenario.parallel.offload},
      {"sharded-weights", step && scenario.parallel.zero == 3},
      {"zero-0", zero == 0},
      {"zero-1", zero == 1},
      {"zero-2", zero == 2},
      {"zero-3", zero == 3},
      {"selective-recompute", recompute == Recompute::selective},
      {"full-recompute", recompute == Recompute::full},
      {"linear", step && scenario.model.has(Mixer::linear)},
      {"mamba", step && scenario.model.has(Mixer::mamba)},
      {"replicated-state-groups",
       scenario.exchanges_state_heads() && scenario.model.state_groups < scenario.cp() * scenario.parallel.tp},
      {"ulysses", ulysses.degree > 1},
      {"odd-ulysses", ulysses.degree > 1 && ulysses.degree % 2 == 1},
      {"chunks", ulysses.chunks > 1 && heads_each > 1},
      {"chunk-per-head", ulysses.chunks >= heads_each},
      {"merged-qkv", ulysses.merge_qkv},
      {"round-robin", ulysses.exchange == UlyssesExchange::round_robin},
      {"fp8", ulysses.wire_dtype == Dtype::fp8},
      {"padded-heads", pads_heads},
      {"idle-rank", pads_heads && heads_each * (ulysses.degree - 1) >= heads},
      {"replicated-kv", kv_heads < ulysses.degree},
      {"ring", has_ring},
      {"ring-first", has_ring && ulysses.degree > 1 && scenario.parallel.placement == Placement::ring_first},
      {"p2p", has_ring && ring.exchange == RingExchange::p2p},
      {"all-gather", has_ring && ring.exchange == RingExchange::all_gather},
      {"pass-q", has_ring && ring.exchange == RingExchange::pass_q},
      {"double-ring", ring.inner && ring.exchange == RingExchange::p2p},
      {"partial-gathers", ring.exchange == RingExchange::all_gather &&
                              ring.heads_per_gather.value_or(kv_heads) < ceil_div(kv_heads, ulysses.degree)},
      {"zigzag", has_ring && ring.layout == RingLayout::zigzag},
      {"contiguous", has_ring && ring.layout == RingLayout::contiguous},
      {"striped", has_ring && ring.layout == RingLayout::striped},
      {"gqa", kv_heads < heads},
      {"backward", workload.pass != Passes::forward},
      {"cached", workload.cached_tokens > 0},
      {"text", scenario.joined_text_tokens() > 0},
      {"causal", scenario.is_causal()},
      {"window", mask.window.value_or(length) < length},
      {"documents", mask.documents.size() > 1 || mask.document_length.value_or(length) < length},
      {"blocks", !mask.blocks.empty() || !mask.pattern.empty()},
  };
}

bool applies(const SoftwareRule& rule, const Features& features) {
  return std::ranges::all_of(rule.when, [&](std::string_view name) {
    const bool wanted = !name.starts_with('!');
    const auto feature = features.find(name.substr(wanted ? 0 : 1));
    if (feature == features.end()) throw std::logic_error(fmt::format("a preset names the unknown feature {}", name));
    return feature->second == wanted;
  });
}

std::vector<std::string> stack_flags(const Scenario& scenario) {
  const Features features = features_of(scenario);
  const RingOptions ring = scenario.ring_in_force();
  const auto kv_heads_each = static_cast<int>(ceil_div(scenario.local_kv_heads(), scenario.ulysses.degree));
  std::vector<std::string> flags;
  for (const SoftwareRule& rule : scenario.software.flags) {
    if (!applies(rule, features)) continue;
    flags.push_back(fmt::format(
        fmt::runtime(rule.text), fmt::arg("cp", scenario.cp()), fmt::arg("tp", scenario.parallel.tp),
        fmt::arg("dp", scenario.parallel.dp), fmt::arg("pp", scenario.parallel.pp),
        fmt::arg("ep", scenario.parallel.ep),
        fmt::arg("expert_tp", scenario.parallel.tp / std::gcd(scenario.parallel.tp, scenario.parallel.ep)),
        fmt::arg("ulysses", scenario.ulysses.degree), fmt::arg("ring", ring.degree),
        fmt::arg("inner", ring.inner.value_or(ring.degree)), fmt::arg("chunks", scenario.ulysses.chunks),
        fmt::arg("heads_per_gather", std::min(ring.heads_per_gather.value_or(kv_heads_each), kv_heads_each))));
  }
  return flags;
}

std::vector<std::string> keys_without_flags(const Scenario& scenario) {
  const Features features = features_of(scenario);
  constexpr std::array<std::string_view, 3> stages{"sharded-optimizer", "sharded-gradients", "sharded-weights"};
  const std::string_view sharding = stages.at(std::max(scenario.parallel.zero, 1) - 1);
  std::vector<std::string> keys;
  for (const auto& [key, feature] : std::initializer_list<std::pair<std::string_view, std::string_view>>{
           {"parallel.tp", "tp"},
           {"parallel.pp", "pp"},
           {"parallel.ep", "ep"},
           {"parallel.cfg", "cfg"},
           {"parallel.zero", sharding},
           {"parallel.offload", "offload"},
           {"workload.linear_dtype", "fp8-linear"},
           {"training.recompute", "selective-recompute"},
           {"training.recompute", "full-recompute"}}) {
    const bool has_flag = std::ranges::any_of(scenario.software.flags, [&, name = feature](const SoftwareRule& rule) {
      return std::ranges::find(rule.when, name) != rule.when.end();
    });
    if (features.at(feature) && scenario.given.contains(key) && !has_flag) keys.emplace_back(key);
  }
  return keys;
}

}  // namespace seqplan
