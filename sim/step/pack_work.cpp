#include "sim/step/pack_work.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>

#include "model/data/lengths.hpp"
#include "model/layers/layers.hpp"
#include "model/parallel/sparse_pairs.hpp"
#include "model/scenario/data_rules.hpp"
#include "model/strategy/sharding.hpp"
#include "sim/step/useful_work.hpp"

namespace seqplan {
namespace {

// One layer's attention has no GEMMs, but it copies and sends each token. This rough figure only sorts packs.
constexpr double pairs_for_a_token_of_attention = 2048;
constexpr double attention_passes = 3.5;

// The pairs of one head in a document.
double pairs_within(const Mask& mask, Count length) {
  const double reach = real(std::min(length, mask.window.value_or(length)));
  const double causal = reach * (real(length) - (reach - 1) / 2);
  return mask.causal ? causal : 2 * causal - real(length);
}

}  // namespace

Scenario with_pack(Scenario scenario, const Pack& pack) {
  if (pack.ranks != scenario.cp()) {
    scenario.parallel.dp = static_cast<int>(scenario.parallel.dp * scenario.cp() / pack.ranks);
    scenario.ring.degree = pack.ranks;
    scenario.ring.inner.reset();
  }
  scenario.data = {};
  scenario.batching = {};
  scenario.mask.documents = pack.documents;
  if (pack.padding > 0) scenario.mask.documents.push_back(pack.padding);
  scenario.workload.seq_len = tokens_in(pack) + pack.padding;
  scenario.workload.batch = scenario.parallel.dp;
  scenario.training.micro_batch = 1;
  return scenario;
}

MeanPack::MeanPack(const Job& job) {
  const Count longest = job.workload.seq_len;
  for (const LengthDistribution::Bin& bin : job.data.lengths->bins()) {
    const Count length = (bin.least + bin.most) / 2;
    const double share = real(bin.count) / job.data.lengths->tokens();
    documents_ += share * real(ceil_div(length, longest));
    squared_lengths_ += share * (real(length - length % longest) * real(longest) + std::pow(real(length % longest), 2));
  }
}

Scenario MeanPack::in(Scenario layout) const {
  const Count longest = layout.workload.seq_len;
  const Count capacity = layout.batching.token_budget ? *layout.batching.token_budget * layout.cp()
                                                      : longest * packs_in_micro_batch(layout);
  // Each `seq_len` tokens are one long document, which brings the pairs up to the mean, and equal short ones.
  Pack pack{.ranks = static_cast<int>(layout.cp())};
  for (Count left = capacity; left > 0; left -= longest) {
    const Count tokens = std::min(left, longest);
    const Count documents = std::clamp<Count>(std::llround(documents_ * real(tokens)), 1, tokens);
    const double all = real(documents);
    const double excess = std::sqrt(std::max(0.0, (all - 1) * (all * squared_lengths_ - real(tokens)) * real(tokens)));
    const Count first = std::min<Count>(std::llround((real(tokens) + excess) / all), tokens - documents + 1);
    pack.documents.push_back(first);
    for (Count index = 0; index + 1 < documents; ++index)
      pack.documents.push_back(part_of({first, tokens}, index, documents - 1).size());
  }
  // Equal runs of documents side by side would load a ring's ranks evenly, as real packs do not.
  std::ranges::sort(pack.documents, std::greater{});
  const Count micro_batches = ceil_div(Count{layout.workload.batch} * longest, capacity * layout.parallel.dp);
  const bool trains = layout.workload.trains();
  layout = with_pack(std::move(layout), pack);
  if (trains) {
    const int group = layout.parallel.virtual_stages > 1 ? layout.parallel.pp : 1;
    layout.workload.batch *= static_cast<int>(round_up(micro_batches, group));
  }
  return layout;
}

PackScale::PackScale(const Scenario& scenario) : scenario_(scenario) {
  const LayerCounts layers = scenario.model.count_layers({0, scenario.model.layers});
  for (const Mixer mixer : scenario.attention_kinds()) {
    const Scenario layer = scenario.in_layer(mixer);
    AttentionLayers& kind = kinds_.emplace_back(
        AttentionLayers{scenario.workload.is_step() ? 0.0 : 1.0,
                        flops_per_pair(Pass::forward, layer.model.head_dim, layer.model.v_head_dim) * layer.model.heads,
                        {.causal = layer.is_causal(), .window = layer.mask.window}});
    // A query sees half of a chunk on average.
    if (mixer == Mixer::chunk) kind.mask.window = std::max<Count>(1, scenario.model.chunk / 2);
    for (const auto& [each, count] : layers)
      kind.count += scenario.workload.is_step() && each.mixer == mixer ? count : 0;
  }
  pairs_for_a_token_ = pairs_for_a_token_of_attention;
  if (!scenario.workload.is_step()) return;
  const Scenario one = with_pack(scenario, {{1}, static_cast<int>(scenario.cp())});
  const Layout one_gpu;
  for (const auto& [kind, count] : layers) {
    if (!is_sparse(kind.mixer)) continue;
    const Layer layer = layer_of(Shard(one, one_gpu, one.software, {}), kind);
    for (const LayerOp& op : layer.forward) {
      if (const auto* work = std::get_if<SparseAttention>(&op.work)) sparse_.push_back({real(count), *work});
    }
  }
  if (kinds_.empty() && sparse_.empty()) return;
  per_pair_ = kinds_.empty() ? sparse_.front().work.pair_flops() : kinds_.front().per_pair;
  const UsefulWork work = useful_work(one);
  pairs_for_a_token_ =
      (work.layers + work.head) * (gemm_passes(one) / one.workload.batch) / (per_pair_ * attention_passes);
}

PackWork PackScale::work_of(const Pack& pack) {
  if (pack.documents.empty()) return {pack.ranks};
  const auto [known, is_new] = cuttings_.try_emplace(pack.ranks);
  Cutting& cutting = known->second;
  if (is_new) {
    const Scenario group = with_pack(scenario_, pack);
    cutting = {group.ring_in_force(), group.document_multiple()};
  }
  Count padded = pack.padding;
  for (const Count length : pack.documents) padded += round_up(length, cutting.multiple);
  PackWork work{pack.ranks, real(padded) / pack.ranks, 0, real(padded - tokens_in(pack)) / pack.ranks};
  for (AttentionLayers& kind : kinds_) {
    std::vector<Count>& ends = kind.mask.document_ends;
    ends.resize(pack.documents.size());
    std::partial_sum(pack.documents.begin(), pack.documents.end(), ends.begin());
    if (pack.padding > 0) ends.push_back(ends.back() + pack.padding);
    kind.mask.length = ends.back();
    const int positions = cutting.ring.degree;
    work.pairs += kind.count * real(busiest_pairs(kind.mask, cutting.ring, positions)) * positions / pack.ranks;
  }
  if (sparse_.empty()) return work;
  MaskRules mask{.documents = pack.documents};
  mask.documents.push_back(pack.padding);
  for (const auto& [count, kernel] : sparse_) {
    const double passes = kernel.kind == SparseAttention::Kind::attention ? attention_passes : 1;
    work.pairs += count * busiest_sparse_pairs(kernel.keys, mask, {0, tokens_in(pack) + pack.padding}, cutting.ring) *
                  (kernel.pair_flops() * passes / (per_pair_ * attention_passes));
  }
  return work;
}

Flops PackScale::sparse_flops(const Pack& pack, SparseAttention::Kind kind) const {
  Flops sum;
  for (const auto& [count, kernel] : sparse_) {
    if (kernel.kind != kind) continue;
    for (const Count length : pack.documents) sum += kernel.pair_flops() * (count * sparse_pairs(kernel.keys, length));
  }
  return sum;
}

Flops PackScale::attention_flops(const Pack& pack) const {
  Flops sum = sparse_flops(pack, SparseAttention::Kind::attention);
  for (const AttentionLayers& kind : kinds_) {
    for (const Count length : pack.documents) sum += kind.per_pair * (kind.count * pairs_within(kind.mask, length));
  }
  return sum;
}

}  // namespace seqplan
