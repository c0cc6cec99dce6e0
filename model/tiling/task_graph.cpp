#include "model/tiling/task_graph.hpp"

#include <algorithm>
#include <map>

#include "model/tiling/shelves.hpp"

namespace seqplan::tiling {
namespace {

class GraphBuilder {
 public:
  GraphBuilder(const Blocks& blocks, TaskGraph& graph, Prices& prices)
      : blocks_(blocks), graph_(graph), prices_(prices) {
    for (const Kernel& kernel : graph.kernels) {
      for (const Bundle& bundle : kernel.bundles) {
        for (const int chunk : bundle) ++at(chunk, kernel.rank).partials;
      }
    }
    for (const Journey& journey : graph.journeys) {
      if (journey.way == Way::home) ++at(journey.chunk, journey.to).partials;
    }
  }

  void build() {
    add_journeys(Way::out);
    graph_.kernel_tasks.begin = std::ssize(graph_.tasks);
    for (int rank = 0; rank < prices_.ranks(); ++rank) {
      Shelves shelves(blocks_, rank, graph_.kernels_of(rank));
      for (const Kernel& kernel : graph_.kernels_of(rank)) add_kernel(kernel, shelves);
    }
    graph_.kernel_tasks.end = std::ssize(graph_.tasks);
    add_journeys(Way::home);
  }

 private:
  // A chunk on one rank.
  struct Stay {
    std::vector<int> brought_by;
    std::vector<int> summed_by;
    int partials = 0;
  };

  Stay& at(int chunk, int rank) { return stays_[{chunk, rank}]; }

  int add(Task task) {
    graph_.tasks.push_back(std::move(task));
    return static_cast<int>(graph_.tasks.size()) - 1;
  }

  void add_folding(Task& task, int index) {
    const Chunk& chunk = blocks_.chunks[index];
    Stay& stay = at(index, task.rank);
    stay.summed_by.push_back(static_cast<int>(graph_.tasks.size()));
    if (stay.partials == 1) return;
    task.time += prices_.folding(chunk.side, chunk.rows.size());
    task.calls += prices_.tensors(chunk.side, Way::home);
  }

  void add_kernel(const Kernel& kernel, Shelves& shelves) {
    Task task{.rank = kernel.rank, .item = static_cast<int>(&kernel - graph_.kernels.data()), .time = kernel.time};
    for (const int side : sides) {
      for (const Bundle& run : shelves.take_missing(kernel.bundles.at(side))) {
        task.time += prices_.packing(side, blocks_.rows_in(run));
        task.calls += prices_.tensors(side, Way::out);
      }
      for (const int chunk : kernel.bundles.at(side)) {
        std::ranges::copy(at(chunk, kernel.rank).brought_by, std::back_inserter(task.after));
        add_folding(task, chunk);
      }
    }
    add(std::move(task));
  }

  // Returns the last transfer of each path.
  std::vector<int> add_transfers(int item, const std::vector<int>& first_after) {
    const Journey& journey = graph_.journeys[item];
    const int side = blocks_.chunks[journey.chunk].side;
    const int messages = prices_.tensors(side, journey.way);
    std::vector<int> arrivals;
    for (const auto& [rows, ranks] : journey.paths) {
      const Bytes bytes = prices_.bytes(side, journey.way, rows.size());
      std::vector<int> after = first_after;
      for (std::size_t leg = 1; leg < ranks.size(); ++leg) {
        const int from = ranks[leg - 1];
        const int to = ranks[leg];
        after = {add({Task::Kind::transfer, from, item, prices_.time_alone(from, to, bytes, messages), after, messages,
                      to, rows, bytes, prices_.node_of(from) != prices_.node_of(to)})};
      }
      arrivals.push_back(after.front());
    }
    return arrivals;
  }

  void add_journeys(Way way) {
    for (int item = 0; item < std::ssize(graph_.journeys); ++item) {
      const Journey& journey = graph_.journeys[item];
      if (journey.way != way) continue;
      const Stay& start = at(journey.chunk, journey.from);
      if (way == Way::out) {
        at(journey.chunk, journey.to).brought_by = add_transfers(item, start.brought_by);
        continue;
      }
      Task fold{
          .kind = Task::Kind::fold, .rank = journey.to, .item = item, .after = add_transfers(item, start.summed_by)};
      add_folding(fold, journey.chunk);
      add(std::move(fold));
    }
  }

  const Blocks& blocks_;
  TaskGraph& graph_;
  Prices& prices_;
  std::map<std::pair<int, int>, Stay> stays_;
};

}  // namespace

std::span<const Kernel> TaskGraph::kernels_of(int rank) const {
  return std::ranges::equal_range(kernels, rank, {}, &Kernel::rank);
}

Count TaskGraph::count(Task::Kind kind) const { return std::ranges::count(tasks, kind, &Task::kind); }

TaskGraph task_graph(const Blocks& blocks, std::vector<Kernel> kernels, std::vector<Journey> journeys, Prices& prices) {
  TaskGraph graph{std::move(kernels), std::move(journeys)};
  GraphBuilder(blocks, graph, prices).build();
  return graph;
}

}  // namespace seqplan::tiling
