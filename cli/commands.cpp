#include "cli/commands.hpp"

namespace seqplan {

Scenario load_named(const Options& options, const std::string& name, LayoutIs layout,
                    const std::vector<std::string>& more) {
  std::vector<std::string> assignments = options.assignments;
  assignments.insert(assignments.end(), more.begin(), more.end());
  const auto text = options.scenario_texts.find(name);
  return text == options.scenario_texts.end() ? load_scenario(name, assignments, layout)
                                              : parse_scenario(text->second, name, assignments, layout);
}

ScenarioLoader loader_of(const Options& options) {
  return [options](const std::vector<std::string>& more) {
    return load_named(options, options.scenario, LayoutIs::fixed, more);
  };
}

Answer answer_with(const Report& report, const Options& options, OutputFiles& /*files*/) {
  return {.output = render(options.format, report), .json = options.keeps_json ? render(Format::json, report) : ""};
}

}  // namespace seqplan
