#include "cli/commands.hpp"

#include "cli/page/page.hpp"

namespace seqplan {
namespace {

std::vector<std::string> outputs_of(const Options& options) {
  std::vector<std::string> outputs;
  for (const std::optional<std::string>& output : {options.report, options.trace, options.schedule, options.picture}) {
    // Opening a pipe would end its reader's wait.
    if (std::error_code ignored; output && !std::filesystem::is_other(*output, ignored)) outputs.push_back(*output);
  }
  return outputs;
}

void refuse_if_among(const std::vector<std::string>& inputs, const std::string& output) {
  for (const std::string& input : inputs) {
    if (std::error_code ignored; std::filesystem::equivalent(input, output, ignored))
      throw OutputIsInput(output + ": cannot write it: it is one of this command's inputs");
  }
}

}  // namespace

Scenario load_named(const Options& options, const std::string& name, LayoutIs layout,
                    const std::vector<std::string>& more) {
  std::vector<std::string> assignments = options.assignments;
  assignments.insert(assignments.end(), more.begin(), more.end());
  const auto text = options.scenario_texts.find(name);
  Scenario scenario = text == options.scenario_texts.end() ? load_scenario(name, assignments, layout)
                                                           : parse_scenario(text->second, name, assignments, layout);
  for (const std::string& output : outputs_of(options)) refuse_if_among(scenario.named_files, output);
  return scenario;
}

ScenarioLoader loader_of(const Options& options) {
  return [options](const std::vector<std::string>& more) {
    return load_named(options, options.scenario, LayoutIs::fixed, more);
  };
}

void check_outputs(const Options& options) {
  std::vector<std::string> inputs = options.measurements;
  inputs.insert(inputs.end(), options.other_scenarios.begin(), options.other_scenarios.end());
  inputs.insert(inputs.end(), {options.scenario, options.calibration.value_or("")});
  OutputFiles trial;
  for (const std::string& output : outputs_of(options)) {
    refuse_if_among(inputs, output);
    trial.add(output, "");
  }
}

Answer answer_with(const Report& report, const Options& options, OutputFiles& files) {
  Answer answer{render(options.format, report, {options.colour, options.columns})};
  if (options.keeps_json) answer.json = render(Format::json, report);
  if (!options.wants_page()) return answer;
  std::string html = page::html_of(report, options.assignments);
  if (options.report) files.add(*options.report, html);
  if (options.keeps_page) answer.page = std::move(html);
  return answer;
}

}  // namespace seqplan
