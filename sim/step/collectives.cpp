#include "sim/step/collectives.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace seqplan {
namespace {

LinkCurves curves_in_a_step(const Profile& profile) {
  LinkCurves curves = profile.links;
  for (const Algorithm algorithm : {Algorithm::ring, Algorithm::all_reduce}) {
    curve_of(curves, Tier::network, algorithm).efficiency *= profile.sustained_network;
  }
  return curves;
}

Bytes whole_bytes(double bytes) { return Bytes(std::llround(std::clamp(bytes, 1.0, 0x1p62))); }

}  // namespace

Collectives::Collectives(const Scenario& scenario, const Profile& profile)
    : gpus_(static_cast<int>(scenario.gpus_used())),
      stage_gpus_(gpus_ / scenario.parallel.pp),
      domain_(domain_size(scenario.cluster, scenario.intranode)),
      period_(std::lcm(Count{domain_},
                       Count{scenario.cluster.gpus_per_node} * scenario.internode.nodes_per_leaf.value_or(1))),
      knows_all_reduce_(calibrated_table(scenario, link_tables(scenario, Tier::network, Algorithm::all_reduce).own) !=
                        nullptr),
      curves_(curves_in_a_step(profile)),
      links_(Network(scenario.cluster, scenario.intranode, scenario.internode, {.cp = gpus_}), curves_) {}

// Across nodes NCCL reduces small tensors along a chain in each node and a binary tree between them.
Seconds Collectives::tree_latency(Group group) const {
  const int neighbours = std::clamp(domain_ / group.stride, 1, group.size);
  const double levels = std::ceil(std::log2(real(ceil_div(group.size, neighbours))));
  const LinkCurve& inside = curve_of(curves_, Tier::fabric, Algorithm::ring);
  const LinkCurve& between = curve_of(curves_, Tier::network, Algorithm::send_receive);
  return Seconds((inside.latency_us + inside.peer_us * (neighbours - 1) + between.latency_us * levels) * 1e-6);
}

Traffic Collectives::timed(Algorithm algorithm, Group group, double bytes) {
  if (group.size == 1 || bytes == 0) return {};
  const Bytes part = whole_bytes(bytes / group.size);
  const auto [entry, is_new] = known_.try_emplace({algorithm, group, part.value()});
  if (is_new) {
    const int span = group.size * group.stride;
    const Count distinct = std::min<Count>(gpus_, std::lcm(period_, Count{span}));
    std::vector<Flow> flows;
    for (int gpu = 0; gpu < distinct; ++gpu) {
      if (gpu % span >= group.stride) continue;
      std::ranges::move(links_.flows(algorithm, {gpu, group.size, group.stride}, part), std::back_inserter(flows));
    }
    for (Flow& flow : flows) {
      if (algorithm == Algorithm::all_reduce && !knows_all_reduce_ && span > domain_)
        flow.latency = std::min(flow.latency, tree_latency(group));
    }
    entry->second = time_together(flows, links_.capacities());
  }
  return {entry->second, real(part.value()) * (group.size - 1), static_cast<Basis>(algorithm)};
}

Traffic Collectives::to_next_stage(double bytes) {
  std::vector<Flow> flows;
  for (int gpu = 0; gpu + stage_gpus_ < gpus_; ++gpu) {
    flows.push_back(links_.flow(gpu, {gpu + stage_gpus_, whole_bytes(bytes)}, 2));
  }
  return flows.empty() ? Traffic{} : Traffic{time_together(flows, links_.capacities()), bytes, Basis::send_receive};
}

}  // namespace seqplan
