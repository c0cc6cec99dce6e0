// The mask, coloured by the GPU that computes each part. Queries run down and keys across, in token order.
#pragma once

#include <string>
#include <vector>

#include "cli/report/chart.hpp"
#include "model/scenario/scenario.hpp"

namespace seqplan {

// Of the first timed pass. Empty without a tiling.
std::string tiling_text_picture(const Scenario& scenario, bool colour);

// Of each timed pass. Throws InputError without a tiling.
std::string tiling_svg(const Scenario& scenario);

// For a page: one for each timed pass.
std::vector<Chart> tiling_charts(const Scenario& scenario);

}  // namespace seqplan
