// Scenarios for tests, written as --set takes them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "model/scenario/scenario.hpp"
#include "model/schedule/schedule.hpp"

namespace seqplan::test {

using Settings = std::vector<std::string>;

Settings operator+(Settings a, const Settings& b);

// `settings` over a small problem: 64 causal tokens, 4 heads and 2 KV heads of size 8, fp32, both passes, on one
// dgx-h100 node.
Scenario scenario_with(const Settings& settings);
Schedule schedule_with(const Settings& settings);

// The same as `plan` loads it, with the layout left open.
Scenario open_scenario_with(const Settings& settings);

// Settings for Llama 3.1 8B's attention, causal, in bf16, over 64k tokens.
Settings llama_64k();

// The message of the InputError that `action` throws, or "accepted".
std::string refusal_by(const std::function<void()>& action);

// The message with which scenario_with() refuses them, or "accepted".
std::string refusal_of(const Settings& settings);

}  // namespace seqplan::test
