#include <doctest/doctest.h>

#include "sim/step/step.hpp"
#include "tests/support/toy_step.hpp"

namespace seqplan::test::toy_step {

TEST_CASE("a pipeline fills once, and then its slowest stage sets the pace") {
  const Prediction result = predicted_step(training + Settings{"parallel.pp=2", "workload.batch=5"});
  const double first = 2 * layer_both_ways + 8192;  // it sends 64 x 64 x 2 bytes
  const double last = first + 3 * head;
  CHECK(result.time().value() == nanoseconds(first + 5 * last));
  CHECK(expense(result, "pipeline bubble").time.value() == nanoseconds(first));
}

TEST_CASE("layers that do not divide go to the middle stages first") {
  const auto sizes = [](const std::string& layers) {
    const Scenario scenario = scenario_with(training + Settings{"parallel.pp=4", "model.layers=" + layers});
    const Step step(scenario);
    std::vector<int> counts;
    for (const Stage& stage : step.virtual_stages()) counts.push_back(stage.runs.at(stage.is_first ? 1 : 0).count);
    return counts;
  };
  CHECK(sizes("9") == std::vector{2, 3, 2, 2});
  CHECK(sizes("11") == std::vector{3, 3, 3, 2});
}

TEST_CASE("the stage with the loss can leave layers to the others") {
  const Prediction result = predicted_step(
      training + Settings{"model.vocab=2000", "parallel.pp=2", "workload.batch=5", "parallel.last_stage_layers=1"});
  const double first = 3 * layer_both_ways + 8192;
  const double last = layer_both_ways + 8192 + 3 * 2 * head;
  CHECK(result.time().value() == nanoseconds(first + 5 * last));
}

}  // namespace seqplan::test::toy_step
