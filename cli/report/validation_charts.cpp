#include "cli/report/validation_charts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/report/prediction_charts.hpp"
#include "model/base/text.hpp"

namespace seqplan {
namespace {

Chart validated_times(const Validation& all) {
  Series inside{"measured within the likely range"};
  Series outside{"measured outside it"};
  for (const CheckedRun& row : all.rows) {
    if (!row.time_error()) continue;
    (row.is_in_range() ? inside : outside)
        .points.push_back({row.run.time->value(), row.result->time().value(), "line " + line_number_of(row),
                           std::pair(row.result->range.start.value(), row.result->range.end.value())});
  }
  Plot plot{{"measured", Unit::seconds, true}, {"predicted", Unit::seconds, true}, {inside}, {}, true};
  if (!outside.points.empty()) plot.series.push_back(outside);
  return {"times", "Predicted against measured time",
          "A point on the dashed line is predicted exactly, and one above it is predicted too slow. Its whisker is the "
          "likely range, and its label is its line in the file of runs.",
          plot};
}

// On the diagonal of a wide range of times, an error of a tenth cannot be seen.
Chart validated_errors(const Validation& all) {
  Series errors{"error"};
  for (const CheckedRun& row : all.rows) {
    if (!row.time_error()) continue;
    errors.points.push_back(
        {std::stod(line_number_of(row)), *row.time_error(), "",
         std::pair(row.result->range.start / *row.run.time - 1, row.result->range.end / *row.run.time - 1)});
  }
  return {"errors", "The error of each run",
          "Above zero, the run was quicker than predicted. A whisker that crosses zero means that it was within the "
          "likely range.",
          Plot{{"line in the file of runs"}, {"predicted over measured, less 1", Unit::fraction}, {errors}}};
}

Chart validated_memory(const Validation& all) {
  Series peaks{"peak"};
  for (const CheckedRun& row : all.rows) {
    if (!row.memory_error()) continue;
    peaks.points.push_back(
        {real(row.run.peak_memory->value()), real(row.result->memory.peak.value()), "line " + line_number_of(row)});
  }
  return {"peaks", "Predicted against measured memory",
          "The peak on the fullest GPU. A point below the dashed line needed more than was predicted.",
          Plot{{"measured", Unit::bytes}, {"predicted", Unit::bytes}, {peaks}, {}, true}};
}

void mark_differences(Table& shared, const std::vector<Table>& others) {
  const auto other = std::ranges::find(others, shared.title, &Table::title);
  for (std::vector<std::string>& row : shared.rows) {
    if (other == others.end() || std::ranges::find(other->rows, row) == other->rows.end())
      row.back() = "differs between the runs";
  }
}

}  // namespace

std::string line_number_of(const CheckedRun& row) { return row.run.origin.substr(row.run.origin.rfind(':') + 1); }

std::vector<Headline> headlines_of(const Validation& all) {
  std::vector<Headline> headlines;
  const auto out_of = [](Count part, Count whole) { return fmt::format("{} of {}", part, whole); };
  if (all.timed > 0) {
    headlines.push_back({"Median error of the time", percent(all.time.median),
                         fmt::format("{} at the 90th percentile", percent(all.time.p90))});
    headlines.push_back({"Bias", fmt::format("{:+.1f}%", 100 * all.bias), "above zero, predictions are too slow"});
    headlines.push_back({"Runs in the likely range", out_of(all.in_range, all.timed), "it is meant to hold 80%"});
  }
  if (all.groups > 0) {
    headlines.push_back({"Winners picked", out_of(all.winners_picked, all.groups),
                         fmt::format("the pick is {} slower on average", percent(all.regret))});
  }
  if (all.with_memory > 0)
    headlines.push_back(
        {"Median error of the memory", percent(all.memory.median), "on " + counted(all.with_memory, "run")});
  if (all.with_verdict > 0)
    headlines.push_back({"Whether it fits", out_of(all.right_verdicts, all.with_verdict), "are predicted rightly"});
  return headlines;
}

std::vector<Chart> charts_of(const Validation& all) {
  return {validated_times(all), validated_errors(all), validated_memory(all)};
}

std::vector<Table> assumptions_of(const Validation& all) {
  std::vector<Table> shared;
  for (const CheckedRun& row : all.rows) {
    if (!row.result) continue;
    const std::vector<Table> own = assumptions_of(row.scenario);
    if (shared.empty()) shared = own;
    for (Table& table : shared) mark_differences(table, own);
  }
  return shared;
}

}  // namespace seqplan
