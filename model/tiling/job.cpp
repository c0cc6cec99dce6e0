#include "model/tiling/job.hpp"

#include <set>

#include "model/schedule/builder.hpp"

namespace seqplan::tiling {
namespace {

Bytes bytes_in_row(const Attention& attention, Role role) {
  const Count heads = has_kv_heads(role) ? attention.kv_heads : attention.heads;
  return vector_bytes(role == Role::lse ? Dtype::fp32 : attention.dtype, width_of(role, attention)) *
         (heads * attention.batch);
}

}  // namespace

std::vector<Role> roles_of(Pass pass, int side, Direction direction) {
  using enum Role;
  using Roles = std::vector<Role>;
  const bool forward = pass == Pass::forward;
  if (side == key_side && direction == Direction::to_user) return {k, v};
  if (side == key_side) return forward ? Roles{} : Roles{dk, dv};
  if (direction == Direction::to_user) return forward ? Roles{q} : Roles{q, o, lse, d_o};
  return forward ? Roles{o, lse} : Roles{dq};
}

PassCosts::PassCosts(const Scenario& scenario, const Job& job, Pass pass)
    : call_shape_{.pass = pass,
                  .batch = job.attention.batch,
                  .heads = job.attention.heads,
                  .kv_heads = job.attention.kv_heads,
                  .head_dim = job.attention.head_dim,
                  .v_head_dim = job.attention.v_head_dim,
                  .dtype = job.attention.dtype},
      group_(job.group),
      costs_(scenario),
      links_(network_of(scenario), costs_.profile().links),
      is_mesh_(scenario.intranode.fabric == Fabric::mesh),
      call_(costs_.host_runs_ahead() ? Seconds() : costs_.schedule_call_time()),
      message_(call_ > Seconds() ? scenario.software.message_cost : Seconds()) {
  Network network = network_of(scenario);
  for (int rank = 0; rank < ranks(); ++rank) {
    if (rank == 0 || network.domain_of(group_.rank(rank)) != network.domain_of(group_.rank(rank - 1)))
      nodes_.push_back({rank, rank});
    ++nodes_.back().end;
    node_of_.push_back(static_cast<int>(nodes_.size()) - 1);
  }
  for (int rank = 0; rank < ranks(); ++rank)
    nic_of_.push_back(nodes_.size() == 1 ? 0
                                         : network.own_links(group_.rank(rank), Network::Level::leaf).links.front());

  for (const int side : sides) {
    for (const Direction direction : {Direction::to_user, Direction::to_owner}) {
      for (const Role role : roles_of(pass, side, direction)) {
        ++tensors_.at(side).at(static_cast<int>(direction));
        row_bytes_.at(side).at(static_cast<int>(direction)) += bytes_in_row(job.attention, role);
      }
    }
  }
}

int PassCosts::nics_in(int node) const {
  return static_cast<int>(std::set(nic_of_.begin() + nodes_[node].begin, nic_of_.begin() + nodes_[node].end).size());
}

KernelCost PassCosts::attention(Count queries, std::vector<Tile> tiles) const {
  AttentionCall call = call_shape_;
  call.queries = queries;
  call.tiles = std::move(tiles);
  return costs_.attention(call, call.heads);
}

Seconds PassCosts::packing(int side, Count rows) const {
  return costs_.streaming(2 * real(bytes(side, Direction::to_user, rows).value()), tensors(side, Direction::to_user))
      .time;
}

// It reads the partial result, and reads and writes the running one in fp32.
Seconds PassCosts::folding(int side, Count rows) const {
  const double passes = 1 + 2 * element_bytes(Dtype::fp32) / element_bytes(call_shape_.dtype);
  return costs_
      .streaming(passes * real(bytes(side, Direction::to_owner, rows).value()), tensors(side, Direction::to_owner))
      .time;
}

Flow PassCosts::flow(int from, int to, Bytes bytes, int messages) {
  Group communicator = group_;
  if (node_of(from) == node_of(to)) communicator.size = static_cast<int>(nodes_[node_of(from)].size());
  return links_.flow(group_.rank(from), {group_.rank(to), bytes, messages}, communicator);
}

Seconds PassCosts::time_alone(int from, int to, Bytes bytes, int messages) {
  const std::vector<Flow> alone{flow(from, to, bytes, messages)};
  return time_together(alone, capacities());
}

}  // namespace seqplan::tiling
