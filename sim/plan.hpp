// Ranks the Ulysses x ring splits of a scenario, each with its best options.
#pragma once

#include <optional>
#include <vector>

#include "sim/option_search.hpp"
#include "sim/predict.hpp"

namespace seqplan {

struct Plan {
  Entries settings;
  Scenario scenario;  // with the settings applied
  Prediction result;
};

struct Planning {
  std::vector<Plan> plans;  // the best first; all fit. If only one split is possible, its choices of options
  Rejections rejected;
  std::optional<Plan> nearest_miss;  // if none fits
  bool exhaustive = true;
};

// Options are chosen analytically, and then `engine` ranks the list. Without one, that is the event engine if it would
// be the default for every layout on the list. Throws InputError if the pinned keys allow no layout at all.
Planning plan(const Scenario& scenario, std::optional<Engine> engine, int top);

}  // namespace seqplan
