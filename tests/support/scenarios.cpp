#include "tests/support/scenarios.hpp"

#include "model/base/error.hpp"
#include "model/scenario/load.hpp"
#include "model/strategy/compose.hpp"

namespace seqplan::test {

Settings operator+(Settings a, const Settings& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Scenario scenario_with(const Settings& settings) {
  constexpr std::string_view small_problem = R"(
    model = { heads = 4, kv_heads = 2, head_dim = 8 }
    workload = { kind = "attention", seq_len = 64, dtype = "fp32" }
    cluster.preset = "dgx-h100"
  )";
  return parse_scenario(small_problem, "test.toml", settings, LayoutIs::fixed);
}

Schedule schedule_with(const Settings& settings) { return make_schedule(scenario_with(settings)); }

std::string refusal_of(const Settings& settings) {
  try {
    scenario_with(settings);
    return "accepted";
  } catch (const InputError& error) {
    return error.what();
  }
}

}  // namespace seqplan::test
