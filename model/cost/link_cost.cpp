#include "model/cost/link_cost.hpp"

#include <algorithm>
#include <cmath>
#include <map>

namespace seqplan {
namespace {

using Level = Network::Level;

// From NCCL's enqueue.cc: a message starts on its share of a communicator's channels, at least two, and takes more
// only when each would carry over 16 MiB.
constexpr double nccl_channels = 32;
constexpr double fewest_channels = 2;
constexpr double most_bytes_on_a_channel = 16 * 0x1p20;

Seconds latency_of(const LinkCurve& curve, int peers) {
  return Seconds((curve.latency_us + curve.peer_us * (peers - 1)) * 1e-6);
}

// For a rank that sends `bytes` in all to `peers` peers at once.
double inflation(const LinkCurve& curve, double bytes, int peers) {
  return (1 + std::pow(curve.half_mib * 0x1p20 / bytes, curve.knee)) * (1 + curve.congestion * (peers - 1)) /
         curve.efficiency;
}

// The same for sends and receives, of which `messages` go to each peer. They may also be held back by their channels.
double inflation(const LinkCurve& curve, double bytes, int peers, int messages, int communicator_size) {
  if (curve.channel_share == 0) return inflation(curve, bytes, peers);
  const double channels = std::max(fewest_channels, nccl_channels / communicator_size);
  const double on_a_channel =
      std::max(bytes / nccl_channels, std::min(bytes / peers / channels, most_bytes_on_a_channel * messages));
  return std::max(inflation(curve, bytes, peers), on_a_channel / bytes / curve.channel_share);
}

// The group's members, domain by domain.
std::vector<std::vector<int>> by_domain(const Network& network, Group group) {
  std::vector<std::vector<int>> domains;
  for (int index = 0; index < group.size; ++index) {
    const int rank = group.rank(index);
    if (index == 0 || network.domain_of(rank) != network.domain_of(domains.back().back())) domains.emplace_back();
    domains.back().push_back(rank);
  }
  return domains;
}

// Some of one rank's peers in an all-to-all, which it reaches the same way.
struct Fan {
  Route route;
  int peers = 1;
};

// An all-to-all is symmetric: a rank receives from each class of peers what it sends there. So one flow over the
// rank's own links, outward and inward, loads every link exactly as the separate messages do.
std::vector<Fan> fans_of(Network& network, int rank, const std::vector<int>& domain, int in_leaf, int in_group) {
  std::vector<Fan> fans;
  const auto neighbours = static_cast<int>(domain.size());
  std::map<Level, int> peers{{Level::leaf, in_leaf}, {Level::spine, in_group - neighbours - in_leaf}};
  if (network.fabric() == Fabric::switched) {
    peers[Level::domain] = neighbours - 1;
  } else {
    for (const int peer : domain) {
      if (peer == rank) continue;
      if (network.fabric() == Fabric::pcie) {
        ++peers[network.level(rank, peer)];
      } else {
        fans.push_back({network.route(rank, peer)});
      }
    }
  }
  for (const auto& [level, count] : peers) {
    if (count > 0) fans.push_back({network.own_links(rank, level), count});
  }
  return fans;
}

// On a torus, where routes cross other chips' links, what each link carries becomes one flow.
std::vector<Flow> one_for_each_link(const std::vector<Flow>& flows) {
  std::vector<Flow> result;
  std::map<LinkId, Flow> on_link;
  for (const Flow& flow : flows) {
    if (flow.route.tier != Tier::fabric) {
      result.push_back(flow);
      continue;
    }
    for (const LinkId link : flow.route.links) {
      Flow& sum = on_link.try_emplace(link, Flow{.route = {Tier::fabric, {link}}, .weight = 0}).first->second;
      sum.latency = std::max(sum.latency, flow.latency);
      sum.bytes += flow.bytes;
      sum.weight += flow.weight;
    }
  }
  for (auto& [link, flow] : on_link) result.push_back(std::move(flow));
  return result;
}

}  // namespace

const LinkCurve& LinkCosts::curve(Tier tier, Algorithm algorithm) {
  used_.insert({tier, algorithm});
  return curve_of(curves_, tier, algorithm);
}

Flow LinkCosts::flow(int from, const Transfer& transfer, int communicator_size) {
  Route route = network_.route(from, transfer.peer);
  const LinkCurve& link = curve(route.tier, Algorithm::send_receive);
  const double bytes = real(transfer.bytes.value());
  return {std::move(route), latency_of(link, 1),
          bytes * inflation(link, bytes, 1, transfer.messages, communicator_size)};
}

bool LinkCosts::is_on_one_mesh(Group group) const {
  return network_.fabric() == Fabric::mesh &&
         network_.domain_of(group.first) == network_.domain_of(group.rank(group.size - 1));
}

std::vector<Flow> LinkCosts::flows(Pattern pattern, Group group, Bytes part, Aggregation aggregation) {
  // A mesh has a link to every peer, so there a gather sends to them all directly.
  if (pattern == Pattern::all_to_all || is_on_one_mesh(group))
    return all_to_all(group, real(part.value()), aggregation);
  return ring(group, real(part.value()), Algorithm::ring);
}

std::vector<Flow> LinkCosts::flows(Algorithm collective, Group group, Bytes part) {
  if (collective == Algorithm::all_reduce) return ring(group, real(part.value()), collective);
  return flows(collective == Algorithm::ring ? Pattern::all_gather : Pattern::all_to_all, group, part);
}

std::vector<Flow> LinkCosts::all_to_all(Group group, double part, Aggregation aggregation) {
  std::map<int, int> under_leaf;
  for (int index = 0; index < group.size; ++index) ++under_leaf[network_.leaf_of(group.rank(index))];

  const auto separate_fans = [&](int rank) {
    std::vector<Fan> fans;
    for (int index = 0; index < group.size; ++index) {
      if (group.rank(index) != rank) fans.push_back({network_.route(rank, group.rank(index))});
    }
    return fans;
  };
  std::vector<Fan> fans;
  std::map<Tier, int> most_peers;
  for (const std::vector<int>& domain : by_domain(network_, group)) {
    std::map<int, int> outside_domain = under_leaf;
    for (const int rank : domain) --outside_domain[network_.leaf_of(rank)];
    for (const int rank : domain) {
      std::map<Tier, int> peers;
      for (Fan& fan : aggregation == Aggregation::none
                          ? separate_fans(rank)
                          : fans_of(network_, rank, domain, outside_domain[network_.leaf_of(rank)], group.size)) {
        const Tier tier = fan.route.tier;
        most_peers[tier] = std::max(most_peers[tier], peers[tier] += fan.peers);
        fans.push_back(std::move(fan));
      }
    }
  }

  // The members end together, so on each tier the one with the most peers sets the latency and the efficiency.
  std::vector<Flow> flows;
  flows.reserve(fans.size());
  for (Fan& fan : fans) {
    const int peers = most_peers[fan.route.tier];
    const LinkCurve& link = curve(fan.route.tier, Algorithm::all_to_all);
    const double bytes = part * fan.peers * inflation(link, part * peers, peers, 1, group.size);
    flows.push_back({std::move(fan.route), latency_of(link, peers), bytes, fan.peers});
  }
  return network_.fabric() == Fabric::torus && aggregation != Aggregation::none ? one_for_each_link(flows) : flows;
}

// Every part passes every member. Across domains NCCL runs one ring for each of a domain's members, each leaving by
// that member's NIC. A mesh or torus also runs its rings in several directions at once.
std::vector<Flow> LinkCosts::ring(Group group, double part, Algorithm algorithm) {
  const double passed = part * (group.size - 1);
  std::vector<Flow> flows;
  const auto add = [&](int from, int to, double share) {
    Route route = network_.route(from, to);
    const LinkCurve& link = curve(route.tier, algorithm);
    flows.push_back({std::move(route), latency_of(link, group.size - 1), passed * share * inflation(link, passed, 1)});
  };
  const std::vector<std::vector<int>> domains = by_domain(network_, group);
  for (std::size_t index = 0; index < domains.size(); ++index) {
    const std::vector<int>& domain = domains[index];
    const std::vector<int>& next = domains[(index + 1) % domains.size()];
    const std::size_t size = domain.size();
    const double leaving = domains.size() > 1 ? 1 / real(std::ssize(domain)) : 0;
    std::vector<std::size_t> distances{1};
    if (network_.fabric() == Fabric::torus && size > 2) distances.push_back(size - 1);
    while (network_.fabric() == Fabric::mesh && distances.size() + 1 < size) distances.push_back(distances.size() + 1);
    for (std::size_t member = 0; member < size; ++member) {
      if (leaving > 0) add(domain[member], next[member % next.size()], leaving);
      if (size == 1) continue;
      for (const std::size_t distance : distances) {
        add(domain[member], domain[(member + distance) % size], (1 - leaving) / real(std::ssize(distances)));
      }
    }
  }
  return flows;
}

void LinkLoads::add(const Flow& flow) {
  for (const LinkId link : flow.route.links) {
    if (link >= std::ssize(bytes_)) bytes_.resize(link + 1);
    bytes_[link] += flow.bytes;
  }
}

Seconds LinkLoads::time_of(const Flow& flow, std::span<const Bandwidth> capacities) const {
  double slowest = 0;
  for (const LinkId link : flow.route.links) slowest = std::max(slowest, bytes_[link] / capacities[link].value());
  return flow.latency + Seconds(slowest);
}

Seconds time_together(const std::vector<Flow>& flows, std::span<const Bandwidth> capacities) {
  LinkLoads loads;
  for (const Flow& flow : flows) loads.add(flow);
  Seconds time;
  for (const Flow& flow : flows) time = std::max(time, loads.time_of(flow, capacities));
  return time;
}

}  // namespace seqplan
