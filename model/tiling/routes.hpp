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

// Between nodes, a journey takes the NICs of its two ends, or may go by neighbours' NICs to even out their loads.
enum class Nics : std::uint8_t { own, all };

// Those out and then those home, each after the journeys that it continues.
std::vector<Journey> journeys_of(const Blocks& blocks, const Placement& placement, const Prices& prices, Nics nics);

}  // namespace seqplan::tiling
