// How a layout numbers its ranks, and which of them behave alike.
#pragma once

#include "model/schedule/schedule.hpp"
#include "model/strategy/sharding.hpp"

namespace seqplan {

// Ranks are numbered as their GPUs are, so the group that is placed first has neighbouring ranks.
struct RankGrid {
  explicit RankGrid(const Scenario& scenario);

  [[nodiscard]] Group ulysses_of(int rank) const;
  [[nodiscard]] Group ring_of(int rank) const;

  // Of the grid that the ranks form, the fastest first.
  [[nodiscard]] std::vector<int> sides() const;

  int ulysses;
  int ring;
  int inner;
  bool ulysses_first;
};

// Whether every position of the ring needs every block, and has about the same work with each.
bool positions_are_alike(const Attention& attention, const Sharding& sharding);

RankClasses rank_classes(const RankGrid& grid, const Attention& attention, const Sharding& sharding,
                         const UlyssesOptions& ulysses, const RingOptions& ring_options);
// Of those, without a visit to each rank.
Count class_count(const Attention& attention, const Sharding& sharding, const UlyssesOptions& ulysses,
                  const RingOptions& ring_options);

}  // namespace seqplan
