#include "sim/candidates.hpp"

#include <algorithm>
#include <bit>
#include <set>

#include "model/scenario/keys.hpp"
#include "model/scenario/rules.hpp"
#include "model/strategy/compose.hpp"

namespace seqplan {
namespace {

bool is_pinned(const Scenario& scenario, std::string_view key) { return scenario.given.contains(key); }

class ChoiceList {
 public:
  explicit ChoiceList(const Scenario& scenario) : scenario_(scenario) {}

  // `names` are in the order of the enumeration. The present value, which a preset may have set, comes first.
  template <class Enum>
  void add(std::string_view key, Enum present, std::vector<std::string> names, bool matters) {
    std::swap(names.front(), names[static_cast<std::size_t>(present)]);
    std::vector<Value> values;
    values.reserve(names.size());
    for (const std::string& name : names) values.push_back({name});
    add(key, std::move(values), matters);
  }

  void add(std::string_view key, Count present, const std::set<Count>& others) {
    std::vector<Value> values{{present}};
    for (const Count other : others) {
      if (other != present) values.push_back({other});
    }
    add(key, std::move(values), true);
  }

  void add(std::string_view key, std::vector<Value> values, bool matters) {
    if (!matters || is_pinned(scenario_, key)) values.resize(1);
    choices.push_back({key, std::move(values)});
  }

  std::vector<Choice> choices;

 private:
  const Scenario& scenario_;
};

// Powers of two, and every count that makes equal chunks, as far as the heads allow them.
std::set<Count> chunk_counts(Scenario scenario) {
  const Count heads_each = ceil_div(scenario.local_heads(), scenario.ulysses.degree);
  std::set<Count> counts;
  for (unsigned asked = 1; asked <= heads_each; ++asked) {
    if (heads_each % asked != 0 && !std::has_single_bit(asked)) continue;
    scenario.ulysses.chunks = static_cast<int>(asked);
    counts.insert(head_chunk_count(scenario));
  }
  return counts;
}

// A double ring helps only where the ring leaves a fast fabric, and then with inner rings that stay inside one.
std::set<Count> inner_sizes(const Scenario& scenario) {
  const int domain = domain_size(scenario.cluster, scenario.intranode);
  const bool uniform = scenario.intranode.fabric == Fabric::switched && scenario.gpus_used() <= domain;
  std::set<Count> sizes;
  for (int size = 2; size < scenario.ring.degree && size * scenario.parallel.tp <= domain && !uniform; ++size) {
    if (scenario.ring.degree % size == 0) sizes.insert(size);
  }
  return sizes;
}

// 1 for none.
int tiling_to_try(const Scenario& scenario, Count ranks) {
  const TilingOptions& tiling = scenario.tiling;
  if (is_pinned(scenario, "tiling.degree") || scenario.ring.degree > 1) return tiling.degree;
  if (tiling.grid.size() == 2) return std::min(tiling.grid[0] * tiling.grid[1], most_tiling_ranks);
  const bool may_pay = scenario.software.runs_tilings && scenario.in_costliest_layer().attention().mask.is_sparse();
  return (tiling.asked_for || may_pay) && ranks > 1 && ranks <= most_tiling_ranks ? static_cast<int>(ranks) : 1;
}

}  // namespace

std::vector<Split> splits_of(const Scenario& scenario) {
  const Count available = std::max<Count>(1, scenario.cluster.gpus() / scenario.parallel.tp / scenario.replicas());
  const bool ulysses_is_open = !is_pinned(scenario, "ulysses.degree");
  const int heads = scenario.local_heads();
  std::vector<Split> splits;
  const int last = ulysses_is_open ? static_cast<int>(std::min<Count>(available, heads)) : scenario.ulysses.degree;
  for (int ulysses = ulysses_is_open ? 1 : last; ulysses <= last; ++ulysses) {
    if (ulysses_is_open && available % ulysses != 0 && !heads_divide(heads, scenario.local_kv_heads(), ulysses))
      continue;
    if (const int tiling = tiling_to_try(scenario, available / ulysses); tiling > 1) {
      splits.push_back({ulysses, is_pinned(scenario, "ring.degree") ? scenario.ring.degree : 1, tiling});
      if (is_pinned(scenario, "tiling.degree")) continue;
    }
    if (is_pinned(scenario, "ring.degree")) {
      splits.push_back({ulysses, scenario.ring.degree});
      continue;
    }
    const auto most = static_cast<int>(std::clamp<Count>(available / ulysses, 1, most_ring_ranks));
    for (int ring = 1; ring <= most; ++ring) {
      const bool largest = ring == most || static_cast<unsigned>(ring) == std::bit_floor(static_cast<unsigned>(most));
      if (ring == 1 || largest || available % (Count{ulysses} * ring) == 0) splits.push_back({ulysses, ring});
    }
  }
  std::ranges::stable_sort(splits, std::greater<>(),
                           [](const Split& split) { return std::pair(split.ranks(), split.tiling == 1); });
  return splits;
}

std::vector<Choice> choices_of(const Scenario& scenario) {
  const UlyssesOptions& ulysses = scenario.ulysses;
  const RingOptions& ring = scenario.ring;
  ChoiceList list(scenario);
  const bool has_ulysses = ulysses.degree > 1;
  const bool has_ring = ring.degree > 1;
  list.add("parallel.placement", scenario.parallel.placement, {"ulysses-first", "ring-first"},
           has_ulysses && scenario.token_shards() > 1);
  list.add("ring.layout", ring.layout, {"zigzag", "contiguous", "striped"}, has_ring);
  list.add("ring.exchange", ring.exchange, {"p2p", "all-gather", "pass-q"}, has_ring);
  list.add("ring.inner", ring.inner.value_or(ring.degree), inner_sizes(scenario));
  // One head at a time hides the most and needs the least memory, and all at once launch the fewest kernels.
  const Count kv_heads = scenario.kv_heads_in_ring();
  list.add("ring.heads_per_gather", ring.heads_per_gather.value_or(kv_heads),
           has_ring ? std::set<Count>{1, kv_heads} : std::set<Count>{});
  list.add("ulysses.chunks", ulysses.chunks, has_ulysses ? chunk_counts(scenario) : std::set<Count>{});
  list.add("ulysses.merge_qkv", {{ulysses.merge_qkv}, {!ulysses.merge_qkv}}, has_ulysses);
  list.add("ulysses.exchange", ulysses.exchange, {"all-to-all", "round-robin"}, has_ulysses);
  list.add("ulysses.uneven_heads", ulysses.uneven_heads, {"refuse", "pad"},
           !heads_divide(scenario.local_heads(), scenario.local_kv_heads(), ulysses.degree));
  return list.choices;
}

}  // namespace seqplan
