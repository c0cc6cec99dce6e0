// Which released software can run a layout, by the rules in its preset.
#pragma once

#include <string>
#include <vector>

#include "model/scenario/scenario.hpp"

namespace seqplan {

struct Stacks {
  std::vector<std::string> as_it_is;
  std::vector<std::string> with_other_options;  // the same degrees, with options of their own
};

// Whether the scenario's software is seqplan's own or the ideal one, which nobody trains or serves with.
bool has_unreleased_software(const Scenario& scenario);

Stacks stacks_for(const Scenario& layout);

}  // namespace seqplan
