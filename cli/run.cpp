#include "backend/run.hpp"

#include <fmt/format.h>
#include <unistd.h>

#include <ostream>

#include "backend/npy.hpp"
#include "cli/commands.hpp"
#include "cli/report/prediction.hpp"
#include "model/base/error.hpp"
#include "model/base/text.hpp"
#include "model/check/checker.hpp"
#include "model/scenario/load.hpp"
#include "model/strategy/compose.hpp"
#include "sim/notes.hpp"

namespace seqplan {
namespace {

constexpr Count most_ranks = 256;
constexpr Count most_operations = 1'000'000;

// The fp64 reference visits every query and key, masked or not. At the most it takes some minutes.
constexpr double most_reference_work = 0x1p39;
constexpr double slow_reference_work = 0x1p33;

double reference_work(const Attention& attention) {
  return real(attention.queries().size()) * real(attention.keys().size()) * attention.heads * real(attention.batch) *
         (attention.head_dim + attention.v_head_dim);
}

void refuse_if_too_large(const Scenario& scenario) {
  if (scenario.cp() > most_ranks || schedule_size(scenario).all_ranks > most_operations) {
    throw InputError(
        fmt::format("{}: the CPU device runs at most {} ranks and {} operations; lower the degrees or the chunks",
                    scenario.file, most_ranks, with_commas(most_operations)));
  }
  if (const double excess = reference_work(scenario.attention()) / most_reference_work; excess > 1) {
    throw InputError(fmt::format(
        "{}: workload.seq_len: checking this on the CPU is {:.3g} times the most work that run "
        "takes on. A short sequence shows as well whether a schedule is right: try --set workload.seq_len=1k",
        scenario.file, excess));
  }
}

void refuse_if_out_of_memory(const Scenario& scenario, Bytes needed) {
  const Bytes installed(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (needed > installed / 2) {
    throw InputError(
        fmt::format("{}: this run needs {}, over half of this machine's {}; lower workload.seq_len or workload.batch",
                    scenario.file, to_text(needed), to_text(installed)));
  }
}

void stage_dump(const std::filesystem::path& folder, const RunResult& result, OutputFiles& files) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error) throw InputError(fmt::format("--dump: cannot make the folder {}: {}", folder.string(), error.message()));
  for (const auto& [name, tensor] : result.tensors) files.add(folder / (name + ".npy"), to_npy(tensor));
}

Report report_on(const Scenario& scenario, const RunResult& result) {
  Report report{.title = fmt::format("{}\n{} · run on the CPU", job_of(scenario), layout_of(scenario)),
                .notes = notes_on_layout(scenario)};
  if (scenario.gpus_used() > scenario.cp())
    report.notes.emplace_back("This ran one context-parallel group: its share of the heads and of the batch.");
  report.json = {{"format", result_format}, {"ok", result.ok}, {"device", "cpu"}, {"time_s", result.time.value()}};
  Table table{.rows = {{"time", to_text(result.time)}}};
  if (scenario.gpu.profile == "cpu") {
    const Seconds predicted = predict(scenario, default_engine(scenario)).time();
    report.json["predicted_s"] = predicted.value();
    table.rows.push_back({"predicted", to_text(predicted)});
  }
  report.json.update({{"error", result.errors},
                      {"tolerance", result.tolerance},
                      {"attention", to_json(result.passes)},
                      {"padded_seq_len", scenario.padded_seq_len()},
                      {"notes", report.notes}});
  report.records = {report.json};

  add_traffic_rows(table, scenario.workload.pass, result.passes);
  for (const char* name : {"o", "dq", "dk", "dv"}) {
    if (result.errors.contains(name))
      table.rows.push_back({fmt::format("error of {}", name), fmt::format("{:.1e}", result.errors.at(name))});
  }
  report.tables = {table};
  report.closing = {fmt::format("{} fp64 attention within {:.1e}.",
                                result.ok ? "OK: the results match" : "FAILED: the results do not match",
                                result.tolerance)};
  return report;
}

}  // namespace

Answer run_command(const Options& options, OutputFiles& files, std::ostream& progress) {
  const Scenario scenario = load_scenario(options.scenario, options.assignments, LayoutIs::fixed).in_costliest_layer();
  refuse_if_too_large(scenario);
  const Schedule schedule = make_schedule(scenario);
  const std::vector<Program> programs = schedule.all_programs();
  refuse_if_out_of_memory(scenario, cpu_run_memory(schedule.attention, programs));
  if (reference_work(schedule.attention) > slow_reference_work)
    progress << "Running; at this size the check may take minutes.\n";

  Answer answer;
  for (const Fault& fault : check(schedule.attention, programs))
    answer.failures.push_back("the schedule is wrong: " + fault.message);
  if (!answer.failures.empty()) return answer;

  const RunResult result = run_on_cpu(schedule.attention, programs, options.seed);
  if (options.dump && result.ok) stage_dump(*options.dump, result, files);
  return {render(options.format, report_on(scenario, result)), result.failures};
}

}  // namespace seqplan
