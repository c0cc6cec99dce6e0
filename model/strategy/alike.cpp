#include "model/strategy/alike.hpp"

#include <numeric>

namespace seqplan {
namespace {

// For each position of the ring, the one that stands for it.
std::vector<int> ring_representatives(const Attention& attention, const Sharding& sharding, RingExchange exchange) {
  const int positions = sharding.positions();
  std::vector<int> representative(positions);
  std::iota(representative.begin(), representative.end(), 0);
  // After a gather each position has one causal kernel of its own shape, and any of them may be the slowest.
  const bool own_shapes = exchange == RingExchange::all_gather && attention.mask.causal;
  if (own_shapes || !positions_are_alike(attention, sharding)) return representative;

  // Under a causal mask, a block from a lower position makes another kernel than one from a higher position. The first
  // and last positions meet one kind each, and are neighbours, so between them they set the pace of every step.
  // The positions between meet both kinds, which can take the most memory.
  // Padding lightens the first position of a zigzag, and the stripes after the one with the last token.
  const bool padded = sharding.padding() > 0;
  const bool striped = sharding.layout() == RingLayout::striped;
  const auto heaviest_stripe = static_cast<int>((attention.new_tokens().size() - 1) % positions);
  for (int position = 1; position < positions; ++position) {
    const bool at_an_end = position == 1 || position + 1 == positions;
    const bool stands_out =
        (at_an_end && (attention.mask.causal || padded)) || (padded && striped && position == heaviest_stripe);
    if (!stands_out) representative[position] = representative[position - 1];
  }
  return representative;
}

}  // namespace

RankGrid::RankGrid(const Scenario& scenario)
    : ulysses(scenario.ulysses.degree),
      ring(scenario.token_shards()),
      inner(scenario.ring_in_force().inner.value_or(ring)),
      ulysses_first(scenario.parallel.placement == Placement::ulysses_first) {}

Group RankGrid::ulysses_of(int rank) const {
  return ulysses_first ? Group{rank - rank % ulysses, ulysses, 1} : Group{rank % ring, ulysses, ring};
}

Group RankGrid::ring_of(int rank) const {
  return ulysses_first ? Group{rank % ulysses, ring, ulysses} : Group{rank - rank % ring, ring, 1};
}

std::vector<int> RankGrid::sides() const {
  return ulysses_first ? std::vector{ulysses, inner, ring / inner} : std::vector{inner, ring / inner, ulysses};
}

bool positions_are_alike(const Attention& attention, const Sharding& sharding) {
  const Count positions = sharding.positions();
  if (attention.mask.is_sparse() || (attention.mask.causal && sharding.layout() == RingLayout::contiguous))
    return false;
  if (attention.text_tokens().size() % positions != 0) return false;
  // The padding has to stay within one row of each stripe, or within a small part of one chunk.
  const Count rows = sharding.new_tokens(0).size();
  if (sharding.layout() == RingLayout::striped) return sharding.padding() < positions && rows > 2;
  return sharding.padding() * 4 < rows;
}

RankClasses rank_classes(const RankGrid& grid, const Attention& attention, const Sharding& sharding,
                         const UlyssesOptions& ulysses, const RingOptions& ring_options) {
  const std::vector<int> positions = ring_representatives(attention, sharding, ring_options.exchange);
  // The first rank of a Ulysses group has as many real heads as any. Round-robin pairs have no symmetry.
  const bool heads_are_alike = ulysses.exchange == UlyssesExchange::all_to_all;

  RankClasses classes{.grid = grid.sides()};
  classes.representative.resize(Count{grid.ulysses} * grid.ring);
  for (int rank = 0; rank < std::ssize(classes.representative); ++rank) {
    const Group ring = grid.ring_of(heads_are_alike ? grid.ulysses_of(rank).first : rank);
    classes.representative[rank] = ring.rank(positions[grid.ring_of(rank).index_of(rank)]);
  }
  return classes;
}

}  // namespace seqplan
