#include "sim/planner/attention_cache.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include "model/scenario/chunks.hpp"
#include "model/scenario/layer.hpp"
#include "model/strategy/compose.hpp"

namespace seqplan {
namespace {

// About as many operations take as long as setting a schedule up, and as the links of one rank of the group.
constexpr Count work_of_a_schedule = 30;
constexpr Count work_of_a_rank = 6;
// And as one rank's share of the search for a tiling.
constexpr Count work_of_a_tiling_rank = 5'000;
// Their tasks take about 100 MB.
constexpr Count most_held_operations = 400'000;

// A document or a row of blocks is a tile in each kernel that meets it, and every stripe meets them all, as does
// every shard of documents that are cut singly. A dealt block is a tile too.
Count work_of_tiles(const Scenario& layer) {
  constexpr Count tiles_for_an_operation = 2;
  const MaskRules& mask = layer.mask;
  const Count length = layer.workload.cached_tokens + layer.workload.seq_len;
  const Count pieces = std::ssize(mask.documents) + std::ssize(mask.blocks) +
                       (mask.document_length ? length / *mask.document_length : 0) +
                       (mask.chunk ? length / *mask.chunk : 0);
  const RingOptions ring = layer.ring_in_force();
  Count tiles = (pieces + (ring.layout == RingLayout::ptrr ? length / ring.block : 0)) / layer.token_shards();
  if (layer.cuts_documents()) tiles = pieces * (ring.exchange == RingExchange::all_gather ? 2 : ring.degree);
  if (ring.layout == RingLayout::striped) tiles = pieces * ring.degree;
  const Count gathers =
      ring.exchange == RingExchange::all_gather
          ? ceil_div(layer.kv_heads_in_ring(), ring.heads_per_gather.value_or(layer.kv_heads_in_ring()))
          : 1;
  const Count passes = layer.workload.pass == Passes::forward ? 1 : 2;
  return tiles * std::max<Count>(gathers, layer.ulysses.chunks) * passes / tiles_for_an_operation;
}

AttentionCache::Effort effort_of(const Scenario& layer) {
  const Count operations = operations_to_time(layer, Engine::analytical);
  const Count each = schedule_size(layer).all_ranks / layer.attention_ranks();
  const Count chunks = reads_in_chunks(layer) ? std::ssize(chunks_of(layer).timed) : 1;
  const Count one_rank = chunks * (each + work_of_tiles(layer));
  const Count all_ranks = one_rank * operations / each;
  const Count tiling = layer.tiling.degree > 1 ? work_of_a_tiling_rank * std::clamp(layer.tiling.degree, 4, 32) : 0;
  return {.one_rank = work_of_a_schedule + one_rank + tiling,
          .in_full = work_of_a_schedule + all_ranks + work_of_a_rank * layer.cp() + tiling,
          .is_too_large = operations > largest_schedule,
          .has_many_ranks = all_ranks > 2 * one_rank && tiling == 0};
}

}  // namespace

AttentionCache::Entry& AttentionCache::entry_of(const Scenario& layout) {
  if (held_ > most_held_operations) {
    entries_.clear();
    held_ = 0;
  }
  const Parallel& parallel = layout.parallel;
  const RingOptions& ring = layout.ring;
  const UlyssesOptions& ulysses = layout.ulysses;
  // The hardware repeats, and beyond one repeat and its neighbours, further replicas change nothing for attention.
  const Network network = network_of(layout);
  const Count each = parallel.tp * layout.cp();
  const Count distinct_replicas =
      network.period() / std::gcd(network.period(), each) + ceil_div(network.period(), each);
  SmallVector<Count, 24> key;
  const auto add = [&](auto... figures) { (key.push_back(static_cast<Count>(figures)), ...); };
  add(parallel.tp, ulysses.degree, ring.degree, layout.tiling.degree, parallel.dcp, layout.micro_batch(),
      layout.batching.token_budget.value_or(0), std::min(layout.replicas(), distinct_replicas), network.domain());
  add(parallel.placement, parallel.dcp_merge, ring.layout, ring.exchange, layout.cuts_documents(),
      ring.inner.value_or(ring.degree), ring.heads_per_gather.value_or(0), ulysses.chunks, ulysses.merge_qkv,
      ulysses.exchange);
  // A prompt's chunks and a dataset's groups depend on how the replicas come about.
  if (!layout.workload.trains() || layout.batching.balance == Balance::dynamic_cp) add(parallel.dp, parallel.pp);
  const auto [known, is_new] = entries_.try_emplace(key);
  if (is_new) known->second.effort = effort_of(*InLayer::costliest(bounds_.with_one_pack(layout)));
  return known->second;
}

const OneRank& AttentionCache::one_rank(const Scenario& layout) {
  Entry& entry = entry_of(layout);
  bounds_.spend(std::exchange(entry.effort.one_rank, 0));
  return entry.one_rank ? *entry.one_rank : entry.one_rank.emplace(bounds_.one_rank(layout));
}

const AttentionCosts& AttentionCache::in_full(const Scenario& layout) {
  Entry& entry = entry_of(layout);
  if (layout.workload.is_step()) held_ += entry.effort.in_full;
  bounds_.spend(std::exchange(entry.effort.in_full, 0));
  return entry.in_full ? *entry.in_full : entry.in_full.emplace(bounds_.in_full(layout));
}

}  // namespace seqplan
