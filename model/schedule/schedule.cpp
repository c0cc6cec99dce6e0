#include "model/schedule/schedule.hpp"

#include <algorithm>

namespace seqplan {

int RankClasses::peer_of(int rank, int peer) const {
  const int origin = representative_of(rank);
  if (origin == rank) return peer;
  int moved = 0;
  int stride = 1;
  for (const int side : grid) {
    if (side == 1) continue;
    moved += (peer / stride % side + rank / stride % side - origin / stride % side + side) % side * stride;
    stride *= side;
  }
  return moved;
}

std::vector<Program> Schedule::all_programs() const {
  std::vector<Program> programs;
  programs.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) programs.push_back(program(rank));
  return programs;
}

void PassSummary::add(const Tally& rank) {
  most = {std::max(most.sent, rank.sent), std::max(most.received, rank.received), std::max(most.pairs, rank.pairs)};
  total_pairs += rank.pairs;
}

}  // namespace seqplan
