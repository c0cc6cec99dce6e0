#include "sim/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "cli/commands.hpp"
#include "cli/report/prediction.hpp"
#include "cli/report/trace.hpp"
#include "model/base/text.hpp"
#include "model/scenario/load.hpp"

namespace seqplan {
namespace {

// Well below the model's error, so the order within it means nothing.
constexpr double too_close_to_call = 0.02;

Json to_json(const Plan& plan) {
  return {{"settings", to_json(plan.settings)}, {"result", to_json(plan.scenario, plan.result)}};
}

Table table_of(const std::vector<Plan>& plans) {
  Table table{.header = {"#", "GPUs", "ulysses x ring", "options", "time", "exposed", "hidden", "memory", "bound by"},
              .right_aligned = {0, 1, 4, 5, 6, 7}};
  for (const Plan& plan : plans) {
    const Breakdown& time = plan.result.breakdown;
    table.rows.push_back({std::to_string(table.rows.size() + 1), with_commas(plan.result.gpus),
                          fmt::format("{} x {}{}", plan.scenario.ulysses.degree,
                                      plan.scenario.tiling.degree > 1 ? "tiling " : "", plan.scenario.token_shards()),
                          options_of(plan.scenario), to_text(time.time), to_text(time.exposed), to_text(time.hidden),
                          to_text(plan.result.memory.peak), std::string(name_of(plan.result.bound()))});
  }
  return table;
}

// The flags that turn `scenario` into the plan, leaving out what is so already.
std::string set_flags(const Scenario& scenario, const Plan& plan) {
  std::string flags;
  Scenario so_far = scenario;
  for (const Entry& setting : plan.settings) {
    const std::string before = layout_of(so_far);
    assign(so_far, {setting});
    if (layout_of(so_far) != before) flags += fmt::format(" --set {}={}", setting.key, to_bare_text(setting.value));
  }
  return flags;
}

std::vector<std::string> closing_of(const Scenario& scenario, const Planning& planning) {
  if (planning.nearest_miss) {
    const Plan& miss = *planning.nearest_miss;
    std::vector<std::string> lines = remedy_lines(miss.scenario, miss.result);
    lines.insert(lines.begin(), fmt::format("No layout fits. The nearest is {}, which needs {} of a GPU's {}.",
                                            layout_of(miss.scenario), to_text(miss.result.memory.peak),
                                            to_text(miss.result.memory.capacity)));
    return lines;
  }
  const Plan& best = planning.plans.front();
  std::vector<std::string> lines{fmt::format("Best: {}, in {}.", layout_of(best.scenario), to_text(best.result.time())),
                                 verdict_on(best.result)};
  const auto close = std::ranges::count_if(planning.plans, [&](const Plan& plan) {
    return plan.result.time() <= best.result.time() * (1 + too_close_to_call);
  });
  if (close > 1)
    lines.push_back(fmt::format("The first {} are within {:.0f}% of each other, which is too close to call.", close,
                                100 * too_close_to_call));
  if (!best.result.flags.empty())
    lines.push_back(fmt::format("In {}: {}", scenario.software.preset, fmt::join(best.result.flags, " ")));
  if (const std::string flags = set_flags(scenario, best); !flags.empty())
    lines.push_back(fmt::format("For its details, run predict with{}", flags));
  return lines;
}

std::vector<std::string> notes_of(const Planning& planning) {
  std::vector<std::string> notes =
      (planning.nearest_miss ? *planning.nearest_miss : planning.plans.front()).result.notes;
  std::vector<std::string> reasons;
  for (const auto& [reason, count] : planning.rejected)
    reasons.push_back(fmt::format("{} ({})", reason, with_commas(count)));
  if (!reasons.empty()) notes.push_back(fmt::format("Other layouts: {}.", fmt::join(reasons, "; ")));
  return notes;
}

}  // namespace

Answer plan_command(const Options& options, OutputFiles& files) {
  const Scenario scenario = load_named(options, options.scenario, LayoutIs::open);
  const Planning planning = plan(scenario, options.engine, options.top);
  const Plan& first = planning.nearest_miss ? *planning.nearest_miss : planning.plans.front();
  if (options.trace) files.add(*options.trace, perfetto_trace(first.scenario, first.result.engine));
  if (options.schedule) stage_schedule(*options.schedule, first.scenario, files);

  Report report{
      .title = fmt::format("{}\n{} · {} engine", job_of(scenario), cluster_of(scenario), name_of(first.result.engine)),
      .closing = closing_of(scenario, planning),
      .notes = notes_of(planning)};
  if (!planning.plans.empty()) report.tables.push_back(table_of(planning.plans));
  for (const Plan& each : planning.plans) report.records.push_back(to_json(each));
  report.json = {{"format", result_format},
                 {"plans", report.records},
                 {"rejected", planning.rejected},
                 {"exhaustive", planning.exhaustive}};
  if (planning.nearest_miss) report.json["nearest_miss"] = to_json(*planning.nearest_miss);
  return answer_with(report, options, files);
}

}  // namespace seqplan
