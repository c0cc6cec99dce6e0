#include "cli/report/run_report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/report/prediction.hpp"
#include "model/base/text.hpp"
#include "sim/notes.hpp"

namespace seqplan {
namespace {

struct Compared {
  int index = 0;
  const Operation* operation = nullptr;
  Span measured;
  std::optional<Seconds> predicted;
};

int last_rank_to_end(const RunResult& result) {
  const auto end_of_rank = [](const std::vector<Span>& spans) {
    return spans.empty() ? Seconds() : std::ranges::max(spans, {}, &Span::end).end;
  };
  return static_cast<int>(std::ranges::max_element(result.spans, {}, end_of_rank) - result.spans.begin());
}

std::vector<Compared> compare(const Program& program, const std::vector<Span>& spans,
                              const std::optional<Simulation>& simulation) {
  std::vector<Compared> all;
  for (int task = 0; task < std::ssize(spans); ++task) {
    const int index = program.first_timed + task;
    Compared& one = all.emplace_back(Compared{index, &program.operations.at(index), spans[task]});
    if (simulation) one.predicted = simulation->timeline.at(program.rank).tasks.at(task).span.length();
  }
  return all;
}

Json to_json(const std::vector<Compared>& operations) {
  Json list = Json::array();
  for (const Compared& one : operations) {
    list.push_back({{"index", one.index},
                    {"name", one.operation->name},
                    {"pass", name_of(one.operation->pass)},
                    {"stream", name_of(one.operation->stream)},
                    {"start_s", one.measured.start.value()},
                    {"time_s", (one.measured.end - one.measured.start).value()}});
    if (one.predicted) list.back()["predicted_s"] = one.predicted->value();
  }
  return list;
}

// Operations of one name, added up.
Table table_of(int rank, const std::vector<Compared>& operations, bool with_prediction) {
  struct Total {
    std::string name;
    Count count = 0;
    Seconds measured;
    Seconds predicted;
  };
  std::vector<Total> totals;
  for (const Compared& one : operations) {
    const std::string name = fmt::format("{} {}", name_of(one.operation->pass), one.operation->name);
    const auto known = std::ranges::find(totals, name, &Total::name);
    Total& total = known == totals.end() ? totals.emplace_back(Total{name}) : *known;
    ++total.count;
    total.measured += one.measured.end - one.measured.start;
    total.predicted += one.predicted.value_or(Seconds());
  }
  Table table{.header = {fmt::format("on rank {}", rank), "count", "measured"}, .right_aligned = {1, 2, 3}};
  if (with_prediction) table.header.emplace_back("predicted");
  for (const Total& total : totals) {
    table.rows.push_back({total.name, with_commas(total.count), to_text(total.measured)});
    if (with_prediction) table.rows.back().push_back(to_text(total.predicted));
  }
  return table;
}

std::vector<std::string> notes_on(const Scenario& scenario, const RanOn& ran_on, const RunResult& result) {
  std::vector<std::string> notes = notes_on_layout(scenario);
  if (scenario.gpus_used() > scenario.cp()) {
    notes.emplace_back("This ran one context-parallel group: its share of the heads and of the batch.");
  }
  if (!ran_on.mismatch.empty() && ran_on.device != "cpu")
    notes.push_back("There is no prediction, since " + ran_on.mismatch + ".");
  notes.insert(notes.end(), result.notes.begin(), result.notes.end());
  return notes;
}

std::string verdict_on(const RunResult& result) {
  return fmt::format("{} fp64 attention within {:.1e}{}.",
                     result.ok ? "OK: the results match" : "FAILED: the results do not match", result.tolerance,
                     result.sampled_rows == 0 ? "" : fmt::format(", on {} sampled rows", result.sampled_rows));
}

}  // namespace

Report run_report(const Scenario& scenario, const std::vector<Program>& programs, const RanOn& ran_on,
                  const RunResult& result) {
  Report report{.title = fmt::format("{}\n{} · run on {}", job_of(scenario), layout_of(scenario), ran_on.name),
                .closing = {verdict_on(result)},
                .notes = notes_on(scenario, ran_on, result)};
  const auto [fastest, slowest] = std::ranges::minmax(result.times);
  report.json = {
      {"format", result_format}, {"ok", result.ok}, {"device", ran_on.device}, {"time_s", result.time.value()}};
  Table table{.rows = {{"time", to_text(result.time)}}};
  if (result.times.size() > 1) {
    table.rows.back().back() +=
        fmt::format(" (the median of {} runs, from {} to {})", result.times.size(), to_text(fastest), to_text(slowest));
  }
  std::optional<Simulation> simulation;
  if (ran_on.mismatch.empty()) {
    simulation = simulate(scenario, default_engine(scenario), Ranks::all);
    report.json["predicted_s"] = end_of(simulation->timeline).value();
    table.rows.push_back({"predicted", to_text(end_of(simulation->timeline))});
  }
  report.json.update({{"fastest_s", fastest.value()},
                      {"slowest_s", slowest.value()},
                      {"repeats", result.times.size()},
                      {"error", result.errors},
                      {"tolerance", result.tolerance},
                      {"sampled_rows", result.sampled_rows},
                      {"attention", seqplan::to_json(result.passes)},
                      {"padded_seq_len", scenario.padded_seq_len()},
                      {"notes", report.notes}});
  report.records = {report.json};

  add_traffic_rows(table, scenario.attention().passes, result.passes);
  for (const char* name : {"o", "dq", "dk", "dv"}) {
    if (!result.errors.contains(name)) continue;
    table.rows.push_back({fmt::format("error of {}", name), fmt::format("{:.1e}", result.errors.at(name))});
  }
  const int rank = last_rank_to_end(result);
  const std::vector<Compared> operations = compare(programs.at(rank), result.spans.at(rank), simulation);
  report.json.update({{"slowest_rank", rank}, {"operations", to_json(operations)}});
  report.tables = {table, table_of(rank, operations, simulation.has_value())};
  return report;
}

}  // namespace seqplan
