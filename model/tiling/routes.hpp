// How chunks get to the ranks that use them, and how partial results get home.
#pragma once

#include <cstdint>
#include <vector>

#include "model/tiling/placement.hpp"

namespace seqplan::tiling {

// Some rows of a chunk, and the ranks that they pass from first to last.
struct Path {
  Range rows;
  std::vector<int> ranks;
};

struct Journey {
  int chunk = 0;
  Way way = Way::out;
  int from = 0;
  int to = 0;
  std::vector<Path> paths;
};

// Each evens out the loads further than the one before, at the price of more hops.
enum class Routing : std::uint8_t {
  direct,
  over_all_nics,  // between nodes, a journey may take a neighbour's NIC
  through_users,  // and inside a node, a rank that has a chunk may pass it on
};

// Those out and then those home, each after the journeys that it continues.
std::vector<Journey> journeys_of(const Blocks& blocks, const Placement& placement, const Prices& prices,
                                 Routing routing);

}  // namespace seqplan::tiling
