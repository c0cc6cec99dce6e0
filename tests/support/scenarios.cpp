#include "tests/support/scenarios.hpp"

#include "model/base/error.hpp"
#include "model/scenario/load.hpp"
#include "model/strategy/compose.hpp"

namespace seqplan::test {
namespace {

constexpr std::string_view small_problem = R"(
  model = { heads = 4, kv_heads = 2, head_dim = 8 }
  workload = { kind = "attention", seq_len = 64, dtype = "fp32" }
  cluster.preset = "dgx-h100"
)";

}  // namespace

Settings operator+(Settings a, const Settings& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

Scenario scenario_with(const Settings& settings) {
  return parse_scenario(small_problem, "test.toml", settings, LayoutIs::fixed);
}

Schedule schedule_with(const Settings& settings) { return make_schedule(scenario_with(settings)); }

Scenario open_scenario_with(const Settings& settings) {
  return parse_scenario(small_problem, "test.toml", settings, LayoutIs::open);
}

Settings llama_64k() {
  return {"model.heads=32", "model.kv_heads=8", "model.head_dim=128", "workload.dtype=bf16", "workload.seq_len=64k"};
}

std::string refusal_by(const std::function<void()>& action) {
  try {
    action();
    return "accepted";
  } catch (const InputError& error) {
    return error.what();
  }
}

std::string refusal_of(const Settings& settings) {
  return refusal_by([&] { scenario_with(settings); });
}

}  // namespace seqplan::test
