// The table of keys as a JSON Schema, with which an editor completes and checks a scenario.
#pragma once

#include <string>

namespace seqplan {

std::string scenario_schema();

}  // namespace seqplan
