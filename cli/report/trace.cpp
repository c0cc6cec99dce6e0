#include "cli/report/trace.hpp"

#include <fmt/format.h>

#include <cmath>
#include <iterator>
#include <set>

#include "model/base/error.hpp"
#include "model/base/text.hpp"

namespace seqplan {
namespace {

constexpr Count most_traced_operations = 2'000'000;
constexpr int host_track = stream_count;

// Written by hand, since a JSON tree of millions of events takes gigabytes. Every name is a literal of ours.
class Events {
 public:
  void name(std::string_view what, int rank, int track, std::string_view name) {
    add(R"({{"ph":"M","name":"{0}_name","pid":{1},"tid":{2},"args":{{"name":"{3}"}}}},)"
        R"({{"ph":"M","name":"{0}_sort_index","pid":{1},"tid":{2},"args":{{"sort_index":{2}}}}})",
        what, pid(rank), tid(rank, track), name);
  }

  struct Slice {
    std::string_view name;
    Pass pass = Pass::forward;
    Interval span;
    Bytes sent;
    std::optional<bool> critical;  // a run does not know
  };

  void slice(int rank, int track, std::string_view track_name, const Slice& slice) {
    if (tracks_.emplace(rank, track).second) name("thread", rank, track, track_name);
    // Whole nanoseconds, or rounding would make neighbours overlap.
    const double start = std::round(slice.span.start.value() * 1e9);
    const double end = std::round(slice.span.end.value() * 1e9);
    add(R"({{"ph":"X","name":"{}","cat":"{}","pid":{},"tid":{},"ts":{:.3f},"dur":{:.3f},"args":{{"sent_bytes":{}{}}}}})",
        slice.name, name_of(slice.pass), pid(rank), tid(rank, track), start / 1e3, (end - start) / 1e3,
        slice.sent.value(), slice.critical ? fmt::format(R"(,"on_critical_path":{})", *slice.critical) : "");
  }

  [[nodiscard]] std::string json() const {
    return fmt::format("{{\"displayTimeUnit\":\"ms\",\"traceEvents\":[\n{}\n]}}\n", text_);
  }

 private:
  // Perfetto takes 0 for the idle process, and wants thread ids that differ between processes.
  static int pid(int rank) { return rank + 1; }
  static int tid(int rank, int track) { return 1'000'000 + rank * 10 + track; }

  template <class... Values>
  void add(fmt::format_string<Values...> event, Values&&... values) {
    if (!text_.empty()) text_ += ",\n";
    fmt::format_to(std::back_inserter(text_), event, std::forward<Values>(values)...);
  }

  std::string text_;
  std::set<std::pair<int, int>> tracks_;
};

Bytes sent_by(const Task& task) {
  Bytes sent = task.is_collective() ? task.part * (task.group.size - 1) : Bytes();
  for (const Transfer& transfer : task.sends) sent += transfer.bytes;
  return sent;
}

Bytes sent_by(const Program& program, const Action& action) {
  const auto* exchange = std::get_if<Exchange>(&action);
  if (exchange == nullptr) return {};
  Bytes sent;
  for (const Message& message : exchange->sends) {
    if (message.peer != program.rank) sent += program.bytes(message.view);
  }
  if (exchange->pattern == Pattern::send_receive) return sent;
  const int members = exchange->group.size;
  return sent / (exchange->pattern == Pattern::all_gather ? 1 : members) * (members - 1);
}

}  // namespace

std::string perfetto_trace(const Scenario& scenario, Engine engine) {
  if (const Count operations = operations_to_time(scenario, Engine::event); operations > most_traced_operations) {
    throw InputError(
        fmt::format("--trace: this layout has about {} operations, and a trace holds at most {}; trace a smaller ring",
                    with_commas(operations), with_commas(most_traced_operations)));
  }
  const Simulation simulation = simulate(scenario, engine, Ranks::all);
  std::set<std::pair<int, int>> critical;
  for (const TaskRef ref : critical_path_of(simulation.ranks, simulation.timeline).tasks)
    critical.emplace(ref.rank, ref.task);

  Events events;
  for (const RankTasks& rank : simulation.ranks.all()) {
    events.name("process", rank.rank, 0, fmt::format("rank {}", rank.rank));
    Seconds host_free;
    for (int index = 0; index < std::ssize(rank.tasks); ++index) {
      const Task& task = rank.tasks[index];
      const auto add = [&](int track, std::string_view track_name, Interval span, bool is_critical) {
        events.slice(rank.rank, track, track_name, {task.name, task.pass, span, sent_by(task), is_critical});
      };
      add(index_of(task.stream), name_of(task.stream), simulation.timeline[rank.rank].tasks[index].span,
          critical.contains({rank.rank, index}));
      if (task.issued > host_free) add(host_track, "host", {host_free, task.issued}, false);
      host_free = task.issued;
    }
  }
  return events.json();
}

std::string perfetto_trace(const std::vector<Program>& programs, const std::vector<std::vector<Span>>& spans) {
  Events events;
  for (const Program& program : programs) {
    events.name("process", program.rank, 0, fmt::format("rank {}", program.rank));
    for (int index = program.first_timed; index < std::ssize(program.operations); ++index) {
      const Operation& operation = program.operations[index];
      const Span span = spans.at(program.rank).at(index - program.first_timed);
      events.slice(program.rank, index_of(operation.stream), name_of(operation.stream),
                   {operation.name, operation.pass, {span.start, span.end}, sent_by(program, operation.action)});
    }
  }
  return events.json();
}

}  // namespace seqplan
