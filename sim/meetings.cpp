#include "sim/meetings.hpp"

#include "model/base/watcher.hpp"

namespace seqplan {

std::vector<Meeting> meetings_of(const PricedRanks& ranks, LinkCosts& links, Aggregation aggregation) {
  std::vector<Meeting> meetings;
  for (const RankTasks& own : ranks.all()) {
    stop_if_asked();
    for (const Task& task : own.tasks) {
      const auto party = [&](int rank) { return TaskRef{rank, ranks.all()[rank].counterpart(task)}; };
      for (const Transfer& send : task.sends) {
        meetings.push_back({{party(own.rank), party(send.peer)}, {links.flow(own.rank, send, task.group.size)}});
      }
      if (!task.is_collective() || task.group.first != own.rank) continue;
      Meeting& meeting =
          meetings.emplace_back(Meeting{.flows = links.flows(task.pattern, task.group, task.part, aggregation)});
      for (int index = 0; index < task.group.size; ++index) meeting.parties.push_back(party(task.group.rank(index)));
    }
  }
  return meetings;
}

}  // namespace seqplan
