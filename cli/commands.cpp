#include "cli/commands.hpp"

#include "cli/page/page.hpp"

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
