#include "model/hardware/network.hpp"

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <iterator>
#include <numeric>
#include <tuple>
#include <utility>

namespace seqplan {
namespace {

constexpr int outward = 0;
constexpr int inward = 1;

template <class GroupOf>
void fill_if_empty(std::vector<int>& groups, int gpus, GroupOf group_of) {
  for (int gpu = static_cast<int>(groups.size()); gpu < gpus; ++gpu) groups.push_back(group_of(gpu));
}

}  // namespace

Network::Network(const Cluster& cluster, Intranode intranode, Internode internode, Layout layout)
    : gpus_per_node_(cluster.gpus_per_node),
      domain_(domain_size(cluster, intranode)),
      intranode_(std::move(intranode)),
      internode_(std::move(internode)),
      layout_(layout) {
  PcieTree& tree = intranode_.tree;
  fill_if_empty(tree.bridge, gpus_per_node_, [&](int gpu) { return gpu / intranode_.gpus_per_bridge; });
  fill_if_empty(tree.pcie_switch, gpus_per_node_, [&](int gpu) { return gpu / intranode_.gpus_per_switch; });
  const int sockets = std::min(intranode_.sockets, gpus_per_node_);
  fill_if_empty(tree.socket, gpus_per_node_, [&](int gpu) { return gpu * sockets / gpus_per_node_; });
  if (intranode_.shape.empty()) intranode_.shape = {domain_};
  internode_.nics_per_node = internode_.nics_per_node.value_or(gpus_per_node_);
  first_gpu_ = widest_replica() * layout_.tp * layout_.cp;
}

int Network::widest_replica() const {
  const int size = layout_.tp * layout_.cp;
  const auto spread = [&](int replica) {
    const int first = replica * size;
    const int last = first + size - layout_.tp;
    const int sockets = fabric() == Fabric::pcie ? cell(Port::socket, last) - cell(Port::socket, first) : 0;
    return std::tuple(cell(Port::leaf, last) - cell(Port::leaf, first), last / domain_ - first / domain_, sockets != 0);
  };
  int widest = 0;
  for (int replica = 1; replica < layout_.dp; ++replica) {
    if (spread(replica) > spread(widest)) widest = replica;
  }
  return widest;
}

// The number that a GPU has in common with the others behind the same port.
int Network::cell(Port port, int gpu) const {
  const int node = gpu / gpus_per_node_;
  const int local = gpu % gpus_per_node_;
  const int base = gpu - local;
  switch (port) {
    case Port::bridge: return base + intranode_.tree.bridge[local];
    case Port::pcie_switch: return base + intranode_.tree.pcie_switch[local];
    case Port::socket: return base + intranode_.tree.socket[local];
    case Port::nic: return base + local * std::min(*internode_.nics_per_node, gpus_per_node_) / gpus_per_node_;
    case Port::leaf: return internode_.nodes_per_leaf ? node / *internode_.nodes_per_leaf : 0;
    default: return gpu;
  }
}

Bandwidth Network::nominal(Port port) const {
  const double nics = *internode_.nics_per_node;
  switch (port) {
    case Port::bridge: return *intranode_.bridge_bandwidth;
    case Port::socket: return *intranode_.socket_bandwidth;
    case Port::nic: return *internode_.bandwidth * std::max(1.0, nics / gpus_per_node_);
    case Port::leaf: return *internode_.bandwidth * (nics * *internode_.nodes_per_leaf / internode_.oversubscription);
    default: return *intranode_.bandwidth;
  }
}

Network::Level Network::level(int from, int to) const {
  if (domain_of(from) != domain_of(to)) return leaf_of(from) == leaf_of(to) ? Level::leaf : Level::spine;
  if (fabric() != Fabric::pcie) return Level::domain;
  const auto share = [&](Port port) { return cell(port, gpu_of(from)) == cell(port, gpu_of(to)); };
  if (share(Port::bridge)) return Level::bridge;
  if (share(Port::pcie_switch) && intranode_.p2p) return Level::pcie_switch;
  return share(Port::socket) ? Level::socket : Level::domain;
}

bool Network::repeats_every(int ranks) const {
  std::vector<Count> periods{domain_, gpus_per_node_, Count{internode_.nodes_per_leaf.value_or(1)} * gpus_per_node_};
  if (fabric() == Fabric::torus)
    std::partial_sum(intranode_.shape.begin(), intranode_.shape.end(), std::back_inserter(periods),
                     std::multiplies<>());
  for (const Port port : {Port::nic, Port::socket, Port::pcie_switch, Port::bridge}) {
    if (port != Port::nic && fabric() != Fabric::pcie) continue;
    int size = 1;
    while (size < gpus_per_node_ && cell(port, size) == cell(port, 0)) ++size;
    for (int gpu = 1; gpu < gpus_per_node_; ++gpu) {
      if ((cell(port, gpu) == cell(port, gpu - 1)) == (gpu % size == 0)) return false;
    }
    periods.push_back(size);
  }
  const Count gpus = Count{ranks} * layout_.tp;
  return std::ranges::all_of(periods, [&](Count period) { return period % gpus == 0 || gpus % period == 0; });
}

std::vector<Network::Port> Network::ports_at(Level level) const {
  switch (level) {
    case Level::bridge: return {Port::bridge};
    case Level::pcie_switch: return {Port::gpu};
    case Level::socket: return {Port::gpu, Port::pcie_switch};
    case Level::domain:
      return fabric() == Fabric::pcie ? std::vector{Port::gpu, Port::pcie_switch, Port::socket}
                                      : std::vector{Port::gpu};
    case Level::leaf: return {Port::nic};
    case Level::spine: return {Port::nic, Port::leaf};
  }
  return {};
}

// The GPUs behind a port whose groups reach beyond it, for each of this group's GPUs there.
double Network::siblings(Port port, int cell_index) {
  if (layout_.tp * layout_.dp == 1 || port == Port::gpu || port == Port::bridge) return 1;
  std::map<int, double>& shares = siblings_[port];
  if (!shares.empty()) return shares.at(cell_index);

  const auto beyond = [&](int gpu) { return port == Port::nic ? gpu / domain_ : cell(port, gpu); };
  const int span = layout_.tp * layout_.cp;
  std::map<int, int> users;
  for (int gpu = 0; gpu < span * layout_.dp; ++gpu) {
    const int first = gpu - gpu % span + gpu % layout_.tp;
    if (beyond(first) != beyond(first + span - layout_.tp)) ++users[cell(port, gpu)];
  }
  for (int rank = 0; rank < layout_.cp; ++rank) ++shares[cell(port, gpu_of(rank))];
  for (auto& [index, share] : shares) share = std::max(1.0, users[index] / share);
  return shares.at(cell_index);
}

template <class Capacity>
LinkId Network::link(Port port, int cell_index, int way, Capacity capacity) {
  const Count key = (Count{cell_index} << 32) + (Count{way} << 4) + static_cast<int>(port);
  const auto [entry, is_new] = ids_.try_emplace(key, static_cast<LinkId>(capacities_.size()));
  if (is_new) capacities_.push_back(capacity());
  return entry->second;
}

Route Network::tree_route(int from_gpu, int to_gpu, Level level) {
  Route route;
  if (level == Level::bridge) route.tier = Tier::bridge;
  if (level >= Level::leaf) route.tier = Tier::network;
  for (const Port port : ports_at(level)) {
    for (const auto& [gpu, way] : {std::pair(from_gpu, outward), std::pair(to_gpu, inward)}) {
      const int index = port == Port::bridge ? gpu : cell(port, gpu);
      route.links.push_back(link(port, index, way, [&] { return nominal(port) / siblings(port, index); }));
    }
  }
  return route;
}

// Along one axis after another, the shorter way round. Where both ways are as long, neighbours take opposite ones.
Route Network::torus_route(int from_gpu, int to_gpu) {
  Route route;
  int at = from_gpu;
  int stride = 1;
  int way = 0;
  for (const int side : intranode_.shape) {
    const auto coordinate = [&](int gpu) { return gpu / stride % side; };
    const int start = coordinate(at);
    int distance = coordinate(to_gpu) - start;
    const int twice = 2 * std::abs(distance);
    if (intranode_.wraparound && side > 2 && (twice > side || (twice == side && (distance > 0) == (start % 2 == 1)))) {
      distance += distance > 0 ? -side : side;
    }
    const int step = distance > 0 ? 1 : -1;
    // Tensor-parallel siblings that lie on this axis make the same journey one chip further on.
    const double sharing = std::clamp(layout_.tp / stride, 1, side);
    for (int hop = 0; hop < std::abs(distance); ++hop) {
      route.links.push_back(
          link(Port::direct, at, way + (step > 0 ? 0 : 1), [&] { return nominal(Port::direct) / sharing; }));
      at += ((coordinate(at) + step + side) % side - coordinate(at)) * stride;
    }
    stride *= side;
    way += 2;
  }
  return route;
}

Route Network::route(int from, int to) {
  const Level apart = level(from, to);
  if (apart == Level::domain && fabric() == Fabric::torus) return torus_route(gpu_of(from), gpu_of(to));
  if (apart == Level::domain && fabric() == Fabric::mesh) {
    return {Tier::fabric, {link(Port::direct, gpu_of(from), gpu_of(to), [&] { return nominal(Port::direct); })}};
  }
  return tree_route(gpu_of(from), gpu_of(to), apart);
}

}  // namespace seqplan
