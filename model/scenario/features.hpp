// What a software preset can say about a layout: that its stack refuses it, or which flags select it.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/scenario/scenario.hpp"

namespace seqplan {

// Every feature's name, and whether the scenario has it. In a rule, "!name" asks for its absence.
using Features = std::map<std::string_view, bool, std::less<>>;

Features features_of(const Scenario& scenario);
bool applies(const SoftwareRule& rule, const Features& features);

// The stack's own flags for the layout. Empty for a stack that has none.
std::vector<std::string> stack_flags(const Scenario& scenario);
// The keys that the user set and that those flags do not carry over.
std::vector<std::string> keys_without_flags(const Scenario& scenario);

}  // namespace seqplan
