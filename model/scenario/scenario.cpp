#include "model/scenario/scenario.hpp"

#include <algorithm>
#include <numeric>

namespace seqplan {
namespace {

const MaskPattern* pattern_named(std::string_view name) {
  const auto found = std::ranges::find(mask_patterns(), name, &MaskPattern::name);
  return found == mask_patterns().end() ? nullptr : &*found;
}

std::vector<Count> document_ends(const MaskRules& rules, Count length) {
  std::vector<Count> ends(rules.documents.size());
  std::partial_sum(rules.documents.begin(), rules.documents.end(), ends.begin());
  for (Count start = 0; rules.document_length && start < length; start += *rules.document_length) {
    ends.push_back(std::min(length, start + *rules.document_length));
  }
  return ends;
}

}  // namespace

Count Scenario::padded_seq_len() const {
  const bool two_chunks_each = ring.degree > 1 && ring.layout == RingLayout::zigzag;
  return round_up(workload.seq_len, cp() * (two_chunks_each ? 2 : 1));
}

bool Scenario::is_causal() const {
  const MaskPattern* pattern = pattern_named(mask.pattern);
  return mask.causal || (pattern != nullptr && pattern->causal);
}

Attention Scenario::attention() const {
  const Count length = workload.cached_tokens + workload.seq_len;
  Mask whole{.length = length,
             .text_tokens = workload.text_tokens,
             .causal = is_causal(),
             .window = mask.window,
             .document_ends = document_ends(mask, length)};
  if (!mask.blocks.empty()) whole.tables.push_back(mask.blocks);
  if (const MaskPattern* pattern = pattern_named(mask.pattern)) whole.tables.push_back(pattern->table);
  return {.batch = workload.batch / parallel.dp,
          .heads = local_heads(),
          .kv_heads = local_kv_heads(),
          .head_dim = model.head_dim,
          .v_head_dim = model.v_head_dim,
          .dtype = workload.dtype,
          .passes = workload.pass,
          .cached_tokens = workload.cached_tokens,
          .mask = std::move(whole)};
}

RingOptions Scenario::ring_in_force() const {
  if (ring.degree == 1) return {.layout = RingLayout::contiguous};
  RingOptions options = ring;
  // Inner rings of one rank leave just the outer ring, which is a plain one.
  if (options.inner == 1 || options.inner == ring.degree) options.inner.reset();
  return options;
}

}  // namespace seqplan
