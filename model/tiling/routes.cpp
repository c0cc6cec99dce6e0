#include "model/tiling/routes.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

namespace seqplan::tiling {
namespace {

// A detour costs a hop, so a link may carry this much more than its even share before one is made.
constexpr double allowance = 1.25;

// `inside` holds one journey for each user, from its chunk's owner or hub. Those of a busy rank start elsewhere
// instead.
void pass_through_users(std::vector<Journey>& inside, const Blocks& blocks, const Prices& prices) {
  const auto bytes_of = [&](const Journey& journey) {
    const Chunk& chunk = blocks.chunks[journey.chunk];
    return real(prices.bytes(chunk.side, Way::out, chunk.rows.size()).value());
  };
  std::vector<double> even_share(prices.nodes().size());
  std::vector<double> sent(prices.ranks());
  for (const Journey& journey : inside) {
    const int node = prices.node_of(journey.from);
    even_share[node] += bytes_of(journey) / real(prices.nodes()[node].size());
    sent[journey.from] += bytes_of(journey);
  }
  std::map<std::pair<int, int>, std::vector<int>> holders;  // by chunk and node
  for (Journey& journey : inside) {
    const int node = prices.node_of(journey.from);
    std::vector<int>& earlier = holders[{journey.chunk, node}];
    const auto idlest = std::ranges::min_element(earlier, {}, [&](int rank) { return sent[rank]; });
    if (idlest != earlier.end() && sent[journey.from] > even_share[node] * allowance &&
        sent[*idlest] + bytes_of(journey) < sent[journey.from]) {
      sent[journey.from] -= bytes_of(journey);
      journey.from = *idlest;
      sent[journey.from] += bytes_of(journey);
    }
    earlier.push_back(journey.to);
  }
}

std::vector<Journey> outward_journeys(const Blocks& blocks, const Placement& placement, const Prices& prices,
                                      Routing routing) {
  std::set<std::pair<int, int>> uses;
  for (std::size_t block = 0; block < blocks.blocks.size(); ++block) {
    for (const int chunk : blocks.blocks[block].chunks) uses.insert({chunk, placement.rank_of[block]});
  }
  std::vector<Journey> to_users;
  for (const auto& [chunk, user] : uses) {
    const auto hub = placement.hubs.find({chunk, prices.node_of(user)});
    const int from = hub != placement.hubs.end() ? hub->second : blocks.chunks[chunk].owner;
    if (from != user) to_users.push_back({chunk, Way::out, from, user});
  }
  if (routing == Routing::through_users) pass_through_users(to_users, blocks, prices);

  std::vector<Journey> journeys;
  journeys.reserve(placement.hubs.size() + to_users.size());
  for (const auto& [visit, hub] : placement.hubs)
    journeys.push_back({visit.first, Way::out, blocks.chunks[visit.first].owner, hub});
  std::ranges::move(to_users, std::back_inserter(journeys));
  return journeys;
}

// The NICs of all nodes, in one direction.
class NicLoads {
 public:
  explicit NicLoads(const Prices& prices) : prices_(prices), totals_(prices.nodes().size()) {}

  void expect(int rank, Bytes bytes) { totals_[prices_.node_of(rank)] += bytes; }
  [[nodiscard]] int nics_beside(int rank) const { return prices_.nics_in(prices_.node_of(rank)); }
  [[nodiscard]] double even_share(int rank) const {
    return real(totals_[prices_.node_of(rank)].value()) / nics_beside(rank);
  }

  bool take_own(int rank, Bytes bytes) {
    Bytes& load = loads_[prices_.nic_of(rank)];
    if (load > Bytes() && real((load + bytes).value()) > even_share(rank) * allowance) return false;
    load += bytes;
    return true;
  }

  // Returns the rank whose NIC it is.
  int take_emptiest(int rank, Bytes bytes) {
    const Range node = prices_.nodes()[prices_.node_of(rank)];
    int best = rank;
    for (auto other = static_cast<int>(node.begin); other < node.end; ++other) {
      if (loads_[prices_.nic_of(other)] < loads_[prices_.nic_of(best)]) best = other;
    }
    loads_[prices_.nic_of(best)] += bytes;
    return best;
  }

 private:
  const Prices& prices_;
  std::vector<Bytes> totals_;
  std::map<int, Bytes> loads_;
};

// `crossings` all go the same way. One that is more than a NIC's share is cut into stripes.
void spread_over_nics(const std::vector<Journey*>& crossings, const Blocks& blocks, const Prices& prices) {
  const auto bytes_of = [&](const Journey& journey, Range rows) {
    return prices.bytes(blocks.chunks[journey.chunk].side, journey.way, rows.size());
  };
  NicLoads leaving(prices);
  NicLoads entering(prices);
  for (const Journey* journey : crossings) {
    leaving.expect(journey->from, bytes_of(*journey, journey->paths.front().rows));
    entering.expect(journey->to, bytes_of(*journey, journey->paths.front().rows));
  }
  // Every rank first fills its own NIC, so that detours go only where there is room.
  constexpr int undecided = -1;
  for (Journey* journey : crossings) {
    const Range whole = journey->paths.front().rows;
    const double share = std::max(leaving.even_share(journey->from), entering.even_share(journey->to));
    const Count stripes =
        std::clamp<Count>(std::llround(real(bytes_of(*journey, whole).value()) / share), 1, whole.size());
    journey->paths.clear();
    for (Count stripe = 0; stripe < stripes; ++stripe) {
      const Range rows = part_of(whole, stripe, stripes);
      const int exit = leaving.take_own(journey->from, bytes_of(*journey, rows)) ? journey->from : undecided;
      const int entry = entering.take_own(journey->to, bytes_of(*journey, rows)) ? journey->to : undecided;
      journey->paths.push_back({rows, {journey->from, exit, entry, journey->to}});
    }
  }
  for (Journey* journey : crossings) {
    for (auto& [rows, ranks] : journey->paths) {
      if (ranks[1] == undecided) ranks[1] = leaving.take_emptiest(journey->from, bytes_of(*journey, rows));
      if (ranks[2] == undecided) ranks[2] = entering.take_emptiest(journey->to, bytes_of(*journey, rows));
      ranks.erase(std::ranges::unique(ranks).begin(), ranks.end());
    }
  }
}

}  // namespace

std::vector<Journey> journeys_of(const Blocks& blocks, const Placement& placement, const Prices& prices,
                                 Routing routing) {
  std::vector<Journey> journeys = outward_journeys(blocks, placement, prices, routing);
  for (std::size_t index = journeys.size(); index-- > 0;) {
    const Journey out = journeys[index];
    if (prices.tensors(blocks.chunks[out.chunk].side, Way::home) > 0)
      journeys.push_back({out.chunk, Way::home, out.to, out.from});
  }
  // The two ways are busy at different times, so each is spread on its own.
  std::map<Way, std::vector<Journey*>> crossings;
  for (Journey& journey : journeys) {
    journey.paths = {{{0, blocks.chunks[journey.chunk].rows.size()}, {journey.from, journey.to}}};
    if (routing != Routing::direct && prices.node_of(journey.from) != prices.node_of(journey.to))
      crossings[journey.way].push_back(&journey);
  }
  for (const auto& [way, some] : crossings) spread_over_nics(some, blocks, prices);
  return journeys;
}

}  // namespace seqplan::tiling
