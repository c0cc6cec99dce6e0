#include <fmt/format.h>

#include "cli/commands.hpp"
#include "cli/report/prediction.hpp"
#include "cli/report/trace.hpp"
#include "model/scenario/load.hpp"

namespace seqplan {

Answer predict_command(const Options& options, OutputFiles& files) {
  const Scenario scenario = load_scenario(options.scenario, options.assignments, LayoutIs::fixed);
  const Engine engine = options.engine.value_or(default_engine(scenario));
  if (options.trace) files.add(*options.trace, perfetto_trace(scenario, engine));
  const Prediction prediction = predict(scenario, engine);

  const Json json = to_json(prediction);
  return {render(options.format, {.json = json,
                                  .records = {json},
                                  .title = fmt::format("{}\n{} · {} · {} engine", job_of(scenario),
                                                       cluster_of(scenario), layout_of(scenario), name_of(engine)),
                                  .tables = {summary_table(scenario, prediction)},
                                  .closing = {verdict_on(prediction)},
                                  .notes = prediction.notes})};
}

}  // namespace seqplan
