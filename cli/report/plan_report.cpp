#include "cli/report/plan_report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <set>

#include "cli/report/caveats.hpp"
#include "cli/report/dataset.hpp"
#include "cli/report/layouts.hpp"
#include "cli/report/plain_text.hpp"
#include "cli/report/plan_columns.hpp"
#include "cli/report/prediction.hpp"
#include "model/base/text.hpp"

namespace seqplan {
namespace {

Table plan_table(const Planning& planning, bool verbose) {
  std::vector<const Plan*> plans;
  plans.reserve(planning.plans.size());
  for (const Plan& plan : planning.plans) plans.push_back(&plan);
  const Plan& best = planning.first();
  Table table{.title = "The best layouts"};
  add_column(table, "#", Align::right, plans, [&](const Plan& plan) {
    const auto index = static_cast<std::size_t>(&plan - &best);
    return fmt::format("{}{}", planning.is_close_call(index) ? "≈" : "", index + 1);
  });
  add_result_columns(table, plans, planning.goal.objective);
  add_layout_columns(table, plans);
  // The options are long, so they stand only where nothing else tells two rows apart.
  Table degrees;
  add_layout_columns(degrees, plans);
  if (verbose || std::set(degrees.rows.begin(), degrees.rows.end()).size() < plans.size())
    add_options_column(table, plans);
  if (is_unreleased(best.scenario.software))
    add_column(table, "runs on", Align::left, plans, [](const Plan& plan) { return runs_on(plan.scenario); });
  return table;
}

Notes search_notes(const Scenario& job, const Planning& planning) {
  const Plan& first = planning.first();
  Notes notes = planning.plans.empty() ? Notes() : notes_on_choice(first, planning.goal);
  if (!job.workload.is_step() && !is_pinned(job, "parallel.tp"))
    notes.push_back(Note::detail(
        NoteKind::search, "TP is not searched for one layer's attention, since its communication lies outside it."));
  std::vector<std::pair<std::string, Count>> rejected(planning.rejected.begin(), planning.rejected.end());
  std::ranges::stable_sort(rejected, std::greater<>(), &std::pair<std::string, Count>::second);
  std::vector<std::string> reasons;
  reasons.reserve(rejected.size());
  for (const auto& [reason, count] : rejected) reasons.push_back(fmt::format("{} ({})", reason, with_commas(count)));
  if (!reasons.empty())
    notes.push_back(Note::detail(NoteKind::search, "Why other layouts are not listed: {}.", joined(reasons, "; ")));
  if (first.scenario.data.lengths) {
    notes.push_back(Note::detail(NoteKind::search, "{}", dataset_search_note));
  } else if (!first.result.serving) {
    for (Note& note : notes_on_gap(planning.gap, planning.exhaustive, planning.goal)) notes.push_back(std::move(note));
  }
  notes.push_back(engine_note(first.result.engine));
  return notes;
}

std::string best_sentence(const Planning& planning) {
  const Scenario& best = planning.first().scenario;
  const char* const quickest = best.workload.serves() ? "highest-throughput" : "fastest";
  return fmt::format("The {} layout{} is {}{}.", planning.goal.objective == Objective::cost ? "cheapest" : quickest,
                     planning.goal.max_time ? " within " + to_text(*planning.goal.max_time) : "", degrees_of(best),
                     in_chosen_framework(best.software));
}

std::string tie_sentence(const Planning& planning) {
  if (!planning.is_close_call(0)) return "";
  std::size_t smallest = 0;
  const auto gpus_of = [&](std::size_t index) { return planning.plans[index].result.gpus; };
  for (std::size_t index = 1; index < planning.plans.size(); ++index) {
    if (planning.is_close_call(index) && gpus_of(index) < gpus_of(smallest)) smallest = index;
  }
  const bool saves = planning.goal.objective == Objective::time && 4 * gpus_of(smallest) <= 3 * gpus_of(0);
  return fmt::format(
      "The layouts marked ≈ are too close to call{}.",
      saves ? fmt::format(", and layout {} needs only {}", smallest + 1, counted(gpus_of(smallest), "GPU")) : "");
}

std::string best_summary(const Planning& planning) {
  const Plan& best = planning.first();
  return paragraph_of({answer_of(best.scenario, best.result), summary_of(best.scenario, best.result),
                       best.other_balance ? balancing_sentence(best) : "", tie_sentence(planning)});
}

Line runs_on_line(const Scenario& layout) {
  const auto [as_it_is, with_other_options] = frameworks_that_run(layout);
  if (!as_it_is.empty()) {
    return {fmt::format("It runs on {}. For that framework's own times and flags, add ", listed(as_it_is)),
            "--set software.preset=" + as_it_is.front()};
  }
  constexpr std::string_view none = "No released framework has the best layout. seqplan.torch can run its attention";
  if (with_other_options.empty())
    return {fmt::format("{}. To plan for the framework that you use, set software.preset.", none)};
  return {fmt::format("{}, and its degrees run with other options on {}. To plan for a framework, add ", none,
                      listed(with_other_options)),
          "--set software.preset=" + with_other_options.front()};
}

}  // namespace

Report plan_report(const Scenario& job, const Planning& planning, bool verbose) {
  const Plan& first = planning.first();
  Report report{.title = fmt::format("{}\n{}", job_of(first.scenario), cluster_of(first.scenario)),
                .details = {.shown = verbose}};
  if (planning.plans.empty()) {
    report.answer = miss_of(first, planning.goal) + ".";
  } else {
    report.answer = best_sentence(planning);
    report.summary = best_summary(planning);
    report.tables.push_back(plan_table(planning, verbose));
  }
  for (std::size_t index = 0; index < planning.plans.size(); ++index) {
    report.records.push_back(to_json(planning.plans[index]));
    report.records.back()["too_close_to_call"] = planning.is_close_call(index);
  }
  Notes notes = search_notes(job, planning);
  report.json = {{"format", result_format},
                 {"plans", report.records},
                 {"rejected", planning.rejected},
                 {"exhaustive", planning.exhaustive},
                 {"notes", texts_of(notes)}};
  if (planning.gap) report.json["gap"] = *planning.gap;
  if (planning.nearest_miss) report.json["nearest_miss"] = to_json(*planning.nearest_miss);
  notes.insert(notes.begin(), first.result.notes.begin(), first.result.notes.end());
  add_caveats(report, std::move(notes));
  return report;
}

std::vector<Line> next_steps(const Scenario& job, const Planning& planning) {
  const Plan& first = planning.first();
  std::vector<Line> lines;
  if (!planning.plans.empty() && !options_of(first.scenario).empty())
    lines.emplace_back(fmt::format("Layout 1 in full: {}.", layout_of(first.scenario)));
  const Software& software = first.scenario.software;
  if (!planning.plans.empty() && is_unreleased(software) && !software.framework->launch)
    lines.push_back(runs_on_line(first.scenario));
  if (!planning.plans.empty() && !first.result.flags.empty())
    lines.emplace_back(fmt::format("Its {} flags: ", first.scenario.software.preset),
                       fmt::to_string(fmt::join(first.result.flags, " ")));
  if (const std::string flags = set_flags(job, first); !flags.empty())
    lines.emplace_back(planning.plans.empty() ? "To look into the nearest layout, run predict with "
                                              : "To look into it, run predict with ",
                       flags);
  return lines;
}

}  // namespace seqplan
