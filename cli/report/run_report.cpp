#include "cli/report/run_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "cli/report/lanes.hpp"
#include "cli/report/prediction.hpp"
#include "cli/report/prediction_charts.hpp"
#include "model/base/parallel.hpp"
#include "model/base/text.hpp"
#include "sim/advice/notes.hpp"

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
struct OperationTotal {
  std::string name;
  Count count = 0;
  Seconds measured;
  Seconds predicted;
  bool is_kernel = false;
};

std::vector<OperationTotal> totals_of(const std::vector<Compared>& operations) {
  std::vector<OperationTotal> totals;
  for (const Compared& one : operations) {
    const std::string name = fmt::format("{} {}", name_of(one.operation->pass), one.operation->name);
    const auto known = std::ranges::find(totals, name, &OperationTotal::name);
    OperationTotal& total = known == totals.end() ? totals.emplace_back(OperationTotal{name}) : *known;
    total.is_kernel = one.operation->stream == Stream::compute;
    ++total.count;
    total.measured += one.measured.end - one.measured.start;
    total.predicted += one.predicted.value_or(Seconds());
  }
  return totals;
}

Table table_of(int rank, const std::vector<Compared>& operations, bool with_prediction) {
  Table table{.header = {fmt::format("on rank {}", rank), "count", "measured"},
              .right_aligned = {1, 2, 3},
              .title = "Operations on the rank that ended last"};
  if (with_prediction) table.header.emplace_back("predicted");
  for (const OperationTotal& total : totals_of(operations)) {
    table.rows.push_back({total.name, with_commas(total.count), to_text(total.measured)});
    if (with_prediction) table.rows.back().push_back(to_text(total.predicted));
  }
  return table;
}

std::vector<std::string> notes_on(const Scenario& scenario, const RanOn& ran_on, const RunResult& result) {
  std::vector<std::string> notes = texts_of(notes_on_layout(scenario));
  if (scenario.gpus_used() > scenario.attention_ranks()) {
    notes.emplace_back("This ran one context-parallel group: its share of the heads and of the batch.");
  }
  if (!ran_on.mismatch.empty() && ran_on.device != "cpu")
    notes.push_back("There is no prediction, since " + ran_on.mismatch + ".");
  if (ran_on.device == "cpu" && ran_on.mismatch.empty() &&
      std::cmp_greater(scenario.attention_ranks(), usable_cores())) {
    notes.push_back(fmt::format("The {} ranks shared {}, but the prediction gives each its own.",
                                scenario.attention_ranks(), counted(static_cast<Count>(usable_cores()), "core")));
  }
  notes.insert(notes.end(), result.notes.begin(), result.notes.end());
  return notes;
}

std::string run_answer(const RunResult& result, std::optional<Seconds> predicted) {
  return fmt::format("{} fp64 attention within {:.1e}{}; the run took {}{}.",
                     result.ok ? "OK: the results match" : "FAILED: the results do not match", result.tolerance,
                     result.sampled_rows == 0 ? "" : fmt::format(", on {} sampled rows", result.sampled_rows),
                     to_text(result.time), predicted ? fmt::format(", against {} predicted", to_text(*predicted)) : "");
}

std::vector<Headline> run_headlines(const RunResult& result, std::optional<Seconds> predicted) {
  double worst = 0;
  for (const auto& [name, error] : result.errors) worst = std::max(worst, error);
  const Count runs = std::ssize(result.times);
  std::vector<Headline> headlines{
      {"Check", result.ok ? "Passed" : "Failed", "against plain fp64 attention"},
      {"Largest error", fmt::format("{:.1e}", worst), fmt::format("the tolerance is {:.1e}", result.tolerance)},
      {"Measured time", to_text(result.time), runs == 1 ? "of one run" : "the median of " + counted(runs, "run")}};
  if (predicted && result.time > Seconds()) {
    headlines.push_back({"Predicted time", to_text(*predicted),
                         fmt::format("{:+.1f}% from the measured", 100 * (*predicted / result.time - 1))});
  }
  return headlines;
}

Chart checks_chart(const RunResult& result) {
  Bars bars{.limit = ChartMark{result.tolerance, "tolerance"}};
  for (const char* name : {"o", "dq", "dk", "dv"}) {
    if (result.errors.contains(name)) bars.bars.push_back({name, {{"error", result.errors.at(name)}}});
  }
  return {"checks", "Errors against the reference",
          "The relative error of the output, o, and of any gradients. Each must stay left of the tolerance.", bars};
}

Chart measured_timeline(int rank, const std::vector<Compared>& operations) {
  LanesBuilder builder;
  for (const Compared& one : operations) {
    const Operation& operation = *one.operation;
    const bool attends =
        std::holds_alternative<Attend>(operation.action) || std::holds_alternative<AttendBackward>(operation.action);
    const Lanes::Stretch stretch{one.measured.start.value(), one.measured.end.value(),
                                 attends ? Lanes::Kind::attention : Lanes::Kind::other_kernel,
                                 fmt::format("{} {}", name_of(operation.pass), operation.name)};
    if (operation.stream == Stream::compute) {
      builder.add_kernel(stretch);
    } else {
      builder.add_exchange(std::string(name_of(operation.stream)), stretch);
    }
  }
  return {"measured-timeline", "The measured timeline",
          fmt::format("On rank {}, which ended last. A measured exchange includes its wait for late peers.", rank),
          builder.lanes()};
}

Chart predicted_timeline(int rank, const Simulation& simulation) {
  LanesBuilder builder;
  add_simulated_rank(builder, simulation.ranks, simulation.timeline, rank);
  return {"timeline", "The predicted timeline", "Of the same rank, on a time axis of its own.", builder.lanes()};
}

Chart operations_chart(const std::vector<Compared>& operations) {
  std::vector<OperationTotal> totals = totals_of(operations);
  std::ranges::stable_sort(totals, std::greater<>(), &OperationTotal::measured);
  Series kernels{"kernels"};
  Series exchanges{"exchanges"};
  for (const OperationTotal& total : totals) {
    if (total.measured > Seconds() && total.predicted > Seconds())
      (total.is_kernel ? kernels : exchanges)
          .points.push_back({total.measured.value(), total.predicted.value(), total.name});
  }
  Plot plot{{"measured", Unit::seconds, true}, {"predicted", Unit::seconds, true}, {kernels}, {}, true};
  if (!exchanges.points.empty()) plot.series.push_back(exchanges);
  return {"operations", "Predicted against measured",
          "Operations of one name, added up. A point below the dashed line took longer than predicted.", plot};
}

}  // namespace

Report run_report(const Scenario& scenario, const std::vector<Program>& programs, const RanOn& ran_on,
                  const RunResult& result, bool for_page) {
  Report report{.title = fmt::format("{}\n{} · run on {}", job_of(scenario), layout_of(scenario), ran_on.name),

                .notes = notes_on(scenario, ran_on, result)};
  const auto [fastest, slowest] = std::ranges::minmax(result.times);
  report.json = {
      {"format", result_format}, {"ok", result.ok}, {"device", ran_on.device}, {"time_s", result.time.value()}};
  Table table{.rows = {{"time", to_text(result.time)}}, .title = "The run in figures"};
  if (result.times.size() > 1) {
    table.rows.back().back() +=
        fmt::format(" (the median of {} runs, from {} to {})", result.times.size(), to_text(fastest), to_text(slowest));
  }
  if (ran_on.device != "cpu") {
    report.json["host_s"] = result.host_time.value();
    table.rows.push_back({"the host's calls", to_text(result.host_time)});
  }
  std::optional<Simulation> simulation;
  std::optional<Seconds> predicted;
  if (ran_on.mismatch.empty()) {
    simulation = simulate(scenario, default_engine(scenario), Ranks::all);
    predicted = end_of(simulation->timeline);
    report.json["predicted_s"] = predicted->value();
    table.rows.push_back({"predicted", to_text(*predicted)});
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
  report.answer = run_answer(result, predicted);
  if (!for_page) return report;

  report.headlines = run_headlines(result, predicted);
  report.charts = {checks_chart(result), measured_timeline(rank, operations)};
  if (!simulation) return report;
  report.charts.insert(report.charts.end(), {predicted_timeline(rank, *simulation), operations_chart(operations)});
  report.assumptions = assumptions_of(scenario);
  return report;
}

}  // namespace seqplan
