#include <fmt/format.h>

#include <algorithm>

#include "cli/report/compare_report.hpp"
#include "cli/report/explanation.hpp"
#include "cli/report/layouts.hpp"
#include "cli/report/prediction.hpp"
#include "cli/report/prediction_charts.hpp"
#include "model/base/text.hpp"

namespace seqplan {
namespace {

std::vector<Headline> comparison_headlines(const Comparison& comparison, const std::vector<std::string>& names) {
  const Bill& fastest = *comparison.options[*comparison.fastest].bill;
  std::vector<Headline> headlines{{"Fastest", names[*comparison.fastest],
                                   fmt::format("{} for a {}", to_text(fastest.time_per_unit), fastest.unit)}};
  if (!comparison.cheapest) return headlines;
  const std::string& name = names[*comparison.cheapest];
  const ComparedOption& cheapest = comparison.options[*comparison.cheapest];
  const Bill& bill = *cheapest.bill;
  headlines.insert(headlines.begin(), {"Cheapest", name, fmt::format("{} for a {}", money(*bill.per_unit), bill.unit)});
  if (const std::optional<BreakEven>& even = cheapest.break_even) {
    headlines.push_back({"Break-even price", rough_money(even->per_node.value_or(even->per_gpu_hour)),
                         fmt::format("for a {} of {}; above it, {} is cheaper", even->per_node ? "node" : "GPU-hour",
                                     name, names[even->with])});
  }
  if (bill.total_cost)
    headlines.push_back({"Cost of the whole run", rough_money(*bill.total_cost),
                         fmt::format("in {}, on {}", days_text(*bill.total_days), name)});
  return headlines;
}

std::vector<Chart> comparison_charts(const Comparison& comparison, const std::vector<std::string>& names) {
  const std::string_view unit = comparison.options[*comparison.baseline].bill->unit;
  const bool priced = comparison.cheapest.has_value();
  const std::string paid = fmt::format("{} a {}", priced ? "Cost of" : "GPU-hours for", unit);
  Bars costs{.unit = priced ? Unit::money : Unit::plain};
  Bars times{.unit = Unit::seconds};
  Bars memory{.unit = Unit::bytes};
  Plot trade{{fmt::format("time for a {}", unit), Unit::seconds}, {paid, costs.unit}, {{"options"}}};
  for (std::size_t index = 0; index < names.size(); ++index) {
    const ComparedOption& option = comparison.options[index];
    const Prediction& result = option.best().result;
    const Bytes spare = result.memory.capacity - result.memory.peak;
    memory.bars.push_back({names[index],
                           {{"used", real(std::min(result.memory.peak, result.memory.capacity).value())},
                            {spare < Bytes() ? "missing" : "spare", std::abs(real(spare.value()))}}});
    if (!option.bill || result.time() == Seconds()) continue;
    times.bars.push_back(time_bar(names[index], result, option.bill->time_per_unit / result.time()));
    if (priced && !option.bill->per_unit) continue;
    const double cost = option.bill->per_unit.value_or(option.bill->gpu_hours_per_unit);
    const std::pair span(cost * (result.range.start / result.time()), cost * (result.range.end / result.time()));
    costs.bars.push_back({names[index], {{paid, cost}}, span});
    trade.series.front().points.push_back(
        {option.bill->time_per_unit.value(), cost, names[index], span, index == comparison.cheapest});
  }
  const std::string ranges = "The whiskers are likely ranges, each meant to hold 80% of real runs.";
  return {{"costs", paid, ranges, costs},
          {"times", fmt::format("Time for a {}", unit), "Each option has its own best layout. " + ranges, times},
          {"cost-time", "Cost against time", "Lower and further left is better.", trade},
          {"memory", "Memory against capacity",
           "On the fullest GPU. A bar ends at its capacity, or at what would be needed.", memory}};
}

// A table that all options share stands once, and the others get a column for each option.
std::vector<Table> side_by_side(const Comparison& comparison, const std::vector<std::string>& names) {
  std::vector<Table> merged;
  for (std::size_t index = 0; index < names.size(); ++index) {
    for (const Table& own : assumptions_of(comparison.options[index].best().scenario)) {
      auto table = std::ranges::find(merged, own.title, &Table::title);
      if (table == merged.end()) table = merged.insert(table, {.title = own.title});
      for (const std::vector<std::string>& pair : own.rows) {
        auto row = std::ranges::find_if(table->rows, [&](const auto& known) { return known.front() == pair.front(); });
        if (row == table->rows.end()) row = table->rows.insert(row, std::vector<std::string>(names.size() + 1));
        row->front() = pair.front();
        row->at(index + 1) = pair.back();
      }
    }
  }
  for (Table& table : merged) {
    const auto is_shared = [](const std::vector<std::string>& row) {
      return std::equal(row.begin() + 2, row.end(), row.begin() + 1);
    };
    if (std::ranges::all_of(table.rows, is_shared)) {
      for (std::vector<std::string>& row : table.rows) row.resize(2);
    } else {
      table.header = names;
      table.header.insert(table.header.begin(), "");
    }
  }
  return merged;
}

}  // namespace

void add_compare_page(Report& report, const Comparison& comparison, const std::vector<std::string>& names) {
  report.assumptions = side_by_side(comparison, names);
  if (!comparison.baseline) return;
  report.headlines = comparison_headlines(comparison, names);
  report.charts = comparison_charts(comparison, names);
}

}  // namespace seqplan
