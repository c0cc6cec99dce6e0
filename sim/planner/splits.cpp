#include "sim/planner/splits.hpp"

#include <algorithm>
#include <bit>
#include <functional>
#include <map>

#include "model/data/lengths.hpp"
#include "model/scenario/data_rules.hpp"
#include "model/scenario/keys.hpp"
#include "model/scenario/rules.hpp"

namespace seqplan {
namespace {

bool is_power_of_two(Count value) { return std::has_single_bit(static_cast<std::uint64_t>(value)); }

class SplitList {
 public:
  SplitList(const Scenario& scenario, SizeRange size, bool with_unusual)
      : scenario_(scenario),
        size_(size),
        with_unusual_(with_unusual),
        tries_tilings_(scenario.tiling.asked_for ||
                       (scenario.software.runs_tilings && scenario.in_costliest_layer().attention().mask.is_sparse())) {
  }

  Splits run() && {
    const Workload& workload = scenario_.workload;
    const ModelShape& model = scenario_.model;
    const Parallel& parallel = scenario_.parallel;
    const Framework& framework = *scenario_.software.framework;
    // The exchanges of tp and pp lie outside attention, so for one layer's attention they would seem to be free.
    const int most_tp = workload.is_step() && framework.supports("tp") ? model.heads : 1;
    const int most_pp = workload.is_step() && framework.supports("pp") ? std::min(model.layers, most_stages) : 1;
    const bool guided = workload.kind == WorkloadKind::diffusion && workload.guidance && framework.supports("cfg");

    list_ = {Split{.token_budget = scenario_.batching.token_budget}};
    multiply("parallel.tp", &Split::tp, parallel.tp, [&](const Split&, Count left) {
      return degrees(
          std::min<Count>(most_tp, left), [&](int tp) { return heads_divide(model.heads, model.kv_heads, tp); }, any);
    });
    multiply("parallel.dp", &Split::dp, parallel.dp, [&](const Split&, Count left) {
      return degrees(std::min<Count>(workload.batch, left), [&](int dp) { return workload.batch % dp == 0; }, any);
    });
    multiply("parallel.cfg", &Split::cfg, parallel.cfg,
             [&](const Split&, Count left) { return degrees(std::min<Count>(guided ? 2 : 1, left), any, any); });
    multiply("parallel.pp", &Split::pp, parallel.pp, [&](const Split&, Count left) {
      return degrees(std::min<Count>(most_pp, left), any,
                     [&](int pp) { return is_power_of_two(pp) || left % pp == 0 || model.layers % pp == 0; });
    });
    multiply("ulysses.degree", &Split::ulysses, scenario_.ulysses.degree,
             [&](const Split& split, Count left) { return ulysses_degrees(split, left); });
    add_token_shards();
    std::erase_if(list_, [&](const Split& split) { return split.gpus() < size_.least || split.gpus() > size_.most; });
    multiply("training.micro_batch", &Split::micro_batch, scenario_.training.micro_batch,
             [&](const Split& split, Count) { return micro_batches(split); });
    add_token_budgets();
    multiply("parallel.dcp", &Split::dcp, parallel.dcp, [&](const Split& split, Count) {
      const bool splits_cache =
          workload.has_kv_cache() && framework.supports("dcp") && split.ulysses * split.ring * split.tiling == 1;
      const int most = splits_cache ? most_dcp(scenario_, split.tp) : 1;
      return degrees(most, [&](int dcp) { return most % dcp == 0; }, any);
    });
    std::ranges::stable_sort(list_, {}, &Split::gpus);
    return {std::move(list_), complete_};
  }

 private:
  struct Degree {
    int value = 1;
    bool usual = true;
  };
  using Degrees = std::vector<Degree>;

  static constexpr auto any = [](int) { return true; };

  template <class Legal, class Usual>
  static Degrees degrees(Count most, Legal is_legal, Usual is_usual) {
    Degrees found;
    for (int value = 1; value <= most; ++value) {
      if (is_legal(value)) found.push_back({value, is_usual(value)});
    }
    return found;
  }

  [[nodiscard]] Degrees ulysses_degrees(const Split& split, Count left) const {
    const int heads = std::max(1, scenario_.model.heads / split.tp);
    const int kv_heads = std::max(1, scenario_.model.kv_heads / split.tp);
    return degrees(std::min<Count>(heads, left), any,
                   [&](int ranks) { return heads_divide(heads, kv_heads, ranks) || left % ranks == 0; });
  }

  [[nodiscard]] Degrees micro_batches(const Split& split) const {
    // With a dataset, the micro-batch sets the token budget.
    const bool varies = scenario_.workload.trains() && !scenario_.batching.token_budget;
    const int each = varies ? std::max(1, scenario_.workload.batch / split.dp) : 1;
    Degrees found;
    for (const int size : divisors(each)) found.push_back({size, is_power_of_two(size) || size == each});
    return found;
  }

  // Packs of half, a quarter and so on of seq_len, while the longest document fits, and of those powers of two times
  // seq_len that are no micro-batch because they do not divide a replica's batch.
  void add_token_budgets() {
    constexpr Count least_budget = 2048;  // below which GEMMs are slow
    const Workload& workload = scenario_.workload;
    if (!scenario_.data.lengths || !workload.trains() || scenario_.batching.token_budget ||
        is_pinned(scenario_, "training.micro_batch") || !scenario_.software.framework->supports("token-budget") ||
        packing_rules(scenario_).packs_ahead())
      return;
    for (const Split& split : std::vector(list_)) {
      if (split.micro_batch > 1) continue;
      const Count cp = Count{split.ulysses} * split.ring * split.tiling;
      const auto add = [&](Count tokens) { list_.emplace_back(split).token_budget = ceil_div(tokens, cp); };
      const Count least = std::max(scenario_.data.lengths->longest(), least_budget * cp);
      for (Count tokens = workload.seq_len / 2; tokens >= least; tokens /= 2) add(tokens);
      const Count each = workload.batch / split.dp;
      for (Count packs = 2; packs < each; packs *= 2) {
        if (each % packs != 0) add(packs * workload.seq_len);
      }
    }
  }

  Degrees ring_degrees(Count left) {
    // On a small cluster, the rings that a framework lacks are counted among the rejected splits.
    const Framework& framework = *scenario_.software.framework;
    if (!with_unusual_ && !framework.supports("p2p") && !framework.supports("all-gather") &&
        !framework.supports("pass-q"))
      left = std::min<Count>(left, 1);
    const auto most = static_cast<int>(std::min<Count>(left, most_ring_ranks));
    const auto is_usual = [&](int ranks) { return ranks == most || is_power_of_two(ranks) || left % ranks == 0; };
    // Many splits leave the same number.
    const auto [known, is_new] = ring_degrees_.try_emplace(left);
    if (is_new) known->second = degrees(most, any, is_usual);
    if (is_new && !with_unusual_)
      complete_ &= std::erase_if(known->second, [](const Degree& degree) { return !degree.usual; }) == 0;
    return known->second;
  }

  // `left` is the most that the degree could be, for the GPUs that the others leave.
  void multiply(std::string_view key, int Split::* degree, int given,
                const std::function<Degrees(const Split&, Count left)>& values) {
    const bool pinned = is_pinned(scenario_, key);
    std::vector<Split> product;
    for (const Split& split : list_) {
      for (const auto [value, usual] : pinned ? Degrees{{given}} : values(split, left_for(split))) {
        complete_ &= usual || with_unusual_;
        if (!usual && !with_unusual_) continue;
        product.push_back(split);
        product.back().*degree = value;
        product.back().usual &= usual;
      }
    }
    list_ = std::move(product);
    if (pinned) reserved_ /= degree == &Split::micro_batch || degree == &Split::dcp ? 1 : given;
  }

  [[nodiscard]] Count left_for(const Split& split) const {
    return static_cast<Count>(real(size_.most / split.gpus()) / reserved_);
  }

  // 1 for none.
  [[nodiscard]] int tiling_on(Count left) const {
    const TilingOptions& tiling = scenario_.tiling;
    if (scenario_.ring.degree > 1) return 1;
    if (tiling.grid.size() == 2) return std::min(tiling.grid[0] * tiling.grid[1], most_tiling_ranks);
    return tries_tilings_ && left > 1 && left <= most_tiling_ranks ? static_cast<int>(left) : 1;
  }

  void add_token_shards() {
    if (scenario_.tiling.degree > 1) {
      for (Split& split : list_) {
        split.tiling = scenario_.tiling.degree;
        split.ring = scenario_.ring.degree;
      }
      return;
    }
    std::vector<Split> tiled;
    for (Split split : is_pinned(scenario_, "tiling.degree") ? std::vector<Split>{} : list_) {
      split.tiling = tiling_on(left_for(split));
      if (split.tiling > 1) tiled.push_back(split);
    }
    multiply("ring.degree", &Split::ring, scenario_.ring.degree,
             [&](const Split&, Count left) { return ring_degrees(left); });
    list_.insert(list_.end(), tiled.begin(), tiled.end());
  }

  static double pinned_gpus(const Layout& layout) {
    const Split pinned = Split::of(layout);
    return real(pinned.tp) * pinned.pp * pinned.dp * pinned.cfg * pinned.ulysses * pinned.ring * pinned.tiling;
  }

  static constexpr int most_stages = 1024;

  const Scenario& scenario_;
  SizeRange size_;
  bool with_unusual_;
  bool tries_tilings_;
  double reserved_ = pinned_gpus(scenario_);  // by the pinned degrees that are still to come
  bool complete_ = true;
  std::vector<Split> list_;
  std::map<Count, Degrees> ring_degrees_;  // by the GPUs that are left
};

}  // namespace

Split Split::of(const Layout& layout) {
  const Parallel& parallel = layout.parallel;
  return {parallel.tp,
          parallel.pp,
          parallel.dp,
          parallel.cfg,
          layout.ulysses.degree,
          layout.ring.degree,
          layout.tiling.degree,
          layout.training.micro_batch,
          parallel.dcp,
          true,
          layout.batching.token_budget};
}

void Split::apply_to(Layout& layout) const {
  layout.parallel.tp = tp;
  layout.parallel.pp = pp;
  layout.parallel.dp = dp;
  layout.parallel.cfg = cfg;
  layout.ulysses.degree = ulysses;
  layout.ring.degree = ring;
  layout.tiling.degree = tiling;
  layout.training.micro_batch = micro_batch;
  layout.parallel.dcp = dcp;
  layout.batching.token_budget = token_budget;
}

Splits splits_of(const Scenario& scenario, SizeRange size, bool with_unusual) {
  if (scenario.gpus_used() > size.most) return {};
  return SplitList(scenario, size, with_unusual).run();
}

bool is_pinned(const Scenario& scenario, std::string_view key) { return scenario.given.contains(key); }

std::vector<int> divisors(int whole) {
  std::vector<int> found;
  for (int part = 1; part <= whole / part; ++part) {
    if (whole % part != 0) continue;
    found.push_back(part);
    if (part != whole / part) found.push_back(whole / part);
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace seqplan
