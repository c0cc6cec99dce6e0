#include <bit>
#include <numeric>

#include "model/data/lengths.hpp"
#include "model/scenario/rules.hpp"
#include "model/strategy/compose.hpp"
#include "sim/planner/choices.hpp"
#include "sim/planner/open_values.hpp"

namespace seqplan {
namespace {

// `names` are those of the framework's options, in the order of the enum. The rules would refuse the others, but
// slowly.
template <class Enum>
void keep_supported(std::vector<Enum>& values, const Framework& framework,
                    std::initializer_list<std::string_view> names) {
  std::erase_if(values, [&](Enum value) { return !framework.supports(*(names.begin() + static_cast<int>(value))); });
}

std::vector<int> one_to(Count most) {
  std::vector<int> values(most);
  std::iota(values.begin(), values.end(), 1);
  return values;
}

bool is_even_part(Count whole, int part) {
  return whole % part == 0 || std::has_single_bit(static_cast<unsigned>(part));
}

bool is_on_one_switch(const Scenario& scenario) {
  return scenario.intranode.fabric == Fabric::switched &&
         scenario.gpus_used() <= domain_size(scenario.cluster, scenario.intranode);
}

// Those that its exchange has further options for.
void add_variants(std::vector<RingChoice>& choices, const Scenario& scenario, const RingChoice& plain) {
  const RingOptions& ring = plain.options;
  if (ring.exchange == RingExchange::all_gather) {
    const int heads = scenario.kv_heads_in_ring();
    for (const int some :
         values_of(scenario, "ring.heads_per_gather", *ring.heads_per_gather, one_to(heads),
                   !scenario.attention_kinds().empty() && scenario.software.framework->supports("partial-gathers"))) {
      choices.push_back(plain);
      choices.back().options.heads_per_gather = some;
      choices.back().usual = some == *ring.heads_per_gather || is_even_part(heads, some);
    }
    return;
  }
  // A double ring helps where the ring leaves a fast fabric, and then with inner rings that stay inside one.
  const int inside = is_on_one_switch(scenario) ? 0 : domain_size(scenario.cluster, scenario.intranode);
  for (const int size :
       values_of(scenario, "ring.inner", *ring.inner, divisors(ring.degree),
                 ring.exchange == RingExchange::p2p && scenario.software.framework->supports("double-ring"))) {
    if (size == 1 && size != *ring.inner) continue;
    choices.push_back(plain);
    choices.back().options.inner = size;
    choices.back().usual = size == *ring.inner || size * scenario.parallel.tp <= inside;
  }
}

// The values of ring.per_document that go with the layout of `ring`, the framework's own first.
std::vector<std::optional<bool>> document_cuts(const Scenario& scenario, const RingOptions& ring) {
  if (is_pinned(scenario, "ring.per_document")) return {ring.per_document};
  if (!packs_documents(scenario) || ring.layout == RingLayout::ptrr || scenario.workload.kind == WorkloadKind::decode)
    return {std::nullopt};
  const bool usual = scenario.software.cuts_documents != DocumentCuts::never;
  return {usual, !usual};
}

}  // namespace

bool packs_documents(const Scenario& scenario) { return scenario.has_documents() || scenario.data.lengths; }

void RingChoice::apply_to(Layout& layout) const {
  layout.parallel.placement = placement;
  layout.ring = options;
  layout.parallel.dcp_merge = dcp_merge;
}

std::vector<RingChoice> ring_choices(const Scenario& scenario) {
  RingChoice choice{scenario.parallel.placement, scenario.ring, true, scenario.parallel.dcp_merge};
  RingOptions& ring = choice.options;
  ring.inner = ring.inner.value_or(ring.degree);
  ring.heads_per_gather = ring.heads_per_gather.value_or(scenario.kv_heads_in_ring());
  const bool has_ring = ring.degree > 1;
  const bool has_both = scenario.ulysses.degree > 1 && scenario.token_shards() > 1;
  std::vector exchanges{RingExchange::p2p, RingExchange::all_gather};
  if (scenario.workload.pass == Passes::forward) exchanges.push_back(RingExchange::pass_q);
  std::vector layouts{RingLayout::zigzag, RingLayout::contiguous, RingLayout::striped};
  // Under any other mask, dealing out blocks does no better than those.
  if (packs_documents(scenario) || !scenario.mask.blocks.empty() || !scenario.mask.pattern.empty())
    layouts.push_back(RingLayout::ptrr);
  // A document that spans contiguous shards loads them unevenly, and a dataset's mean pack does not show by how much.
  if (scenario.data.lengths && scenario.data.lengths->longest() * ring.degree > scenario.workload.seq_len)
    std::erase(layouts, RingLayout::contiguous);
  const Framework& framework = *scenario.software.framework;
  keep_supported(exchanges, framework, {"p2p", "all-gather", "pass-q"});
  keep_supported(layouts, framework, {"zigzag", "contiguous", "striped", "ptrr"});

  std::vector<RingChoice> choices;
  if (scenario.dcp_in_attention() > 1) {
    for (const DcpMerge merge : values_of(scenario, "parallel.dcp_merge", choice.dcp_merge,
                                          {DcpMerge::reduce_scatter, DcpMerge::all_to_all})) {
      choices.emplace_back(choice).dcp_merge = merge;
    }
    return choices;
  }
  for (const RingLayout layout : values_of(scenario, "ring.layout", scenario.ring.layout, layouts, has_ring)) {
    for (const Placement placement :
         values_of(scenario, "parallel.placement", scenario.parallel.placement,
                   {Placement::ulysses_first, Placement::ring_first}, has_both && !is_on_one_switch(scenario))) {
      for (const RingExchange exchange :
           values_of(scenario, "ring.exchange", scenario.ring.exchange, exchanges, has_ring)) {
        choice.placement = placement;
        ring.layout = layout;
        ring.exchange = exchange;
        if (!has_ring) {
          choices.push_back(choice);
          continue;
        }
        for (const std::optional<bool> per_document : document_cuts(scenario, ring)) {
          RingChoice cut = choice;
          cut.options.per_document = per_document;
          add_variants(choices, scenario, cut);
        }
      }
    }
  }
  return choices;
}

std::vector<UlyssesChoice> ulysses_choices(const Scenario& scenario) {
  const UlyssesOptions present = scenario.ulysses;
  if (present.degree == 1) return {{present}};
  const Count heads_each = ceil_div(scenario.local_heads(), present.degree);
  Scenario asking = scenario;
  std::vector<UlyssesChoice> choices;
  for (const int chunks : values_of(scenario, "ulysses.chunks", present.chunks, one_to(heads_each),
                                    scenario.software.framework->supports("chunks"))) {
    asking.ulysses.chunks = chunks;
    // The heads allow only some counts, and the others come to one of those.
    if (chunks != present.chunks && head_chunk_count(asking) != chunks) continue;
    for (const UlyssesExchange exchange : values_of(scenario, "ulysses.exchange", present.exchange,
                                                    {UlyssesExchange::all_to_all, UlyssesExchange::round_robin})) {
      for (const bool merged : values_of(scenario, "ulysses.merge_qkv", present.merge_qkv, {false, true})) {
        choices.push_back({asking.ulysses, chunks == present.chunks || is_even_part(heads_each, chunks)});
        choices.back().options.exchange = exchange;
        choices.back().options.merge_qkv = merged;
      }
    }
  }
  return choices;
}

void pad_heads_if_needed(Scenario& scenario) {
  if (is_pinned(scenario, "ulysses.uneven_heads") || scenario.ulysses.degree == 1) return;
  for (const Mixer mixer : scenario.attention_kinds()) {
    const Scenario layer = scenario.in_layer(mixer);
    if (!heads_divide(layer.local_heads(), layer.local_kv_heads(), scenario.ulysses.degree))
      scenario.ulysses.uneven_heads = UnevenHeads::pad;
  }
}

}  // namespace seqplan
