#include "model/strategy/head_chunks.hpp"

namespace seqplan {
namespace {

Range piece_of(Count size, Count index, Count pieces) {
  const Count each = size / pieces;
  return {index * each, index + 1 == pieces ? size : (index + 1) * each};
}

// A unit is one copy of a KV head with the query heads that use that copy. Each rank gets consecutive units.
struct Units {
  int kv_heads;
  int group;     // query heads for each KV head
  int replicas;  // units for each KV head

  [[nodiscard]] int queries_each() const { return static_cast<int>(ceil_div(group, replicas)); }
  [[nodiscard]] int kv_head(Count unit) const {
    return unit / replicas < kv_heads ? static_cast<int>(unit / replicas) : blank;
  }
  [[nodiscard]] int query_head(Count unit, Count index) const {
    const auto in_group = static_cast<int>(unit % replicas * queries_each() + index);
    return kv_head(unit) == blank || in_group >= group ? blank : kv_head(unit) * group + in_group;
  }
};

// Chunks cut a rank's units first, and then each unit's query heads.
struct HeadCuts {
  Units units;
  Count units_each;
  Count kv_pieces;
  Count query_pieces;
};

HeadCuts cuts_of(int heads, int kv_heads, int ranks, int chunks) {
  const Units units{kv_heads, heads / kv_heads, std::max(1, ranks / kv_heads)};
  const Count units_each = ceil_div(Count{kv_heads} * units.replicas, ranks);
  const Count kv_pieces = std::min<Count>(chunks, units_each);
  return {units, units_each, kv_pieces, std::min<Count>(chunks / kv_pieces, units.queries_each())};
}

}  // namespace

int count_chunks(int heads, int kv_heads, int ranks, int chunks) {
  const HeadCuts cuts = cuts_of(heads, kv_heads, ranks, chunks);
  return static_cast<int>(cuts.kv_pieces * cuts.query_pieces);
}

std::vector<HeadChunk> chunk_heads(int heads, int kv_heads, int ranks, int chunks) {
  const auto [units, units_each, kv_pieces, query_pieces] = cuts_of(heads, kv_heads, ranks, chunks);

  std::vector<HeadChunk> result;
  for (Count piece = 0; piece < kv_pieces * query_pieces; ++piece) {
    const Count within = piece % query_pieces;
    const Range queries = piece_of(units.queries_each(), within, query_pieces);
    HeadChunk chunk{.first_with_its_kv = within == 0, .last_with_its_kv = within + 1 == query_pieces};
    const Range of_a_rank = piece_of(units_each, piece / query_pieces, kv_pieces);
    chunk.kv.reserve(ranks * of_a_rank.size());
    chunk.queries.reserve(ranks * of_a_rank.size() * queries.size());
    for (int rank = 0; rank < ranks; ++rank) {
      const Range some = of_a_rank.shifted(rank * units_each);
      for (Count unit = some.begin; unit < some.end; ++unit) {
        chunk.kv.push_back(units.kv_head(unit));
        for (Count index = queries.begin; index < queries.end; ++index) {
          chunk.queries.push_back(units.query_head(unit, index));
        }
      }
    }
    result.push_back(std::move(chunk));
  }
  return result;
}

}  // namespace seqplan
