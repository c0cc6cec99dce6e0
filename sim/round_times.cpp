#include "sim/round_times.hpp"

#include <algorithm>
#include <ranges>
#include <stdexcept>

namespace seqplan {
namespace {

std::vector<Count> traffic_of(const std::vector<const Task*>& round) {
  std::vector<Count> traffic;
  for (const Task* task : round) {
    traffic.push_back(task != nullptr ? static_cast<Count>(task->pattern) : -1);
    if (task == nullptr) continue;
    traffic.insert(traffic.end(), {task->group.first, task->group.size, task->group.stride, task->part.value(),
                                   std::ssize(task->sends), std::ssize(task->receives)});
    for (const Transfer& send : task->sends)
      traffic.insert(traffic.end(), {send.peer, send.bytes.value(), send.messages});
    for (const Transfer& receive : task->receives) traffic.push_back(receive.peer);
  }
  return traffic;
}

// A send, or a whole collective under its first member.
struct Movement {
  int peer = 0;
  std::vector<Flow> flows;
  Seconds time;
};

void time_together(std::vector<std::vector<Movement>>& sent_by, std::span<const Bandwidth> capacities) {
  LinkLoads loads;
  for (const Movement& movement : std::views::join(sent_by)) {
    for (const Flow& flow : movement.flows) loads.add(flow);
  }
  for (Movement& movement : std::views::join(sent_by)) {
    for (const Flow& flow : movement.flows) movement.time = std::max(movement.time, loads.time_of(flow, capacities));
  }
}

}  // namespace

const ExchangeTimes& RoundTimes::of(int rank, const Task& exchange) {
  std::vector<const Times*>& rounds = by_round_.at(index_of(exchange.stream));
  if (exchange.round >= std::ssize(rounds)) rounds.resize(exchange.round + 1);
  if (rounds[exchange.round] == nullptr) {
    Round round;
    for (const RankTasks& each : ranks_.all()) {
      const std::vector<int>& tasks = each.by_round.at(index_of(exchange.stream));
      const int task = exchange.round < std::ssize(tasks) ? tasks[exchange.round] : -1;
      round.push_back(task < 0 ? nullptr : &each.tasks[task]);
    }
    const auto [entry, is_new] = by_traffic_.try_emplace(traffic_of(round));
    if (is_new) entry->second = compute(round);
    rounds[exchange.round] = &entry->second;
  }
  return (*rounds[exchange.round])[rank];
}

RoundTimes::Times RoundTimes::compute(const Round& round) {
  const RankClasses& classes = ranks_.classes();
  const auto for_each_rank = [&](auto visit) {
    for (int rank = 0; rank < ranks_.group_size(); ++rank) {
      if (const Task* task = round[ranks_.index_for(rank)]) visit(rank, *task);
    }
  };
  // A group runs along an axis of the grid, so a rank moved along that axis is still in it.
  const auto group_of = [&](int rank, const Task& task) {
    const Group& group = task.group;
    return Group{rank - rank / group.stride % group.size * group.stride, group.size, group.stride};
  };

  std::vector<std::vector<Movement>> sent_by(ranks_.group_size());

  for_each_rank([&](int rank, const Task& task) {
    if (task.is_collective() && group_of(rank, task).first == rank) {
      sent_by[rank].push_back({rank, links_.flows(task.pattern, group_of(rank, task), task.part)});
    }
    for (Transfer send : task.sends) {
      send.peer = classes.peer_of(rank, send.peer);
      sent_by[rank].push_back({send.peer, {links_.flow(rank, send, task.group.size)}});
    }
  });
  time_together(sent_by, links_.capacities());

  Times times(round.size());
  for_each_rank([&](int rank, const Task& task) {
    const auto raise = [&](Seconds& time, int from, int to) {
      const auto movement = std::ranges::find(sent_by[from], to, &Movement::peer);
      if (movement == sent_by[from].end()) throw std::logic_error("an exchange has no counterpart in its round");
      time = std::max(time, movement->time);
    };
    ExchangeTimes& own = times[ranks_.index_for(rank)];
    own.sends.resize(task.sends.size());
    own.receives.resize(task.receives.size());
    if (task.is_collective()) raise(own.collective, group_of(rank, task).first, group_of(rank, task).first);
    for (std::size_t i = 0; i < own.sends.size(); ++i)
      raise(own.sends[i], rank, classes.peer_of(rank, task.sends[i].peer));
    for (std::size_t i = 0; i < own.receives.size(); ++i)
      raise(own.receives[i], classes.peer_of(rank, task.receives[i].peer), rank);
  });
  return times;
}

}  // namespace seqplan
