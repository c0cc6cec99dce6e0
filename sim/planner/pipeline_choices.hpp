// The ways to cut a pipeline into stages that are worth timing.
#pragma once

#include <vector>

#include "sim/planner/choices.hpp"

namespace seqplan {

// Of the counts up to 8, the largest that leaves only the ends short of a layer, or else the largest up to 4. And 2,
// which sends the least.
std::vector<int> virtual_stage_counts(const Scenario& scenario);

// Gives the last stage as many layers as leave the busiest GPU the least work, if that is clearly less.
void balance_stages(std::vector<RecomputeLevels>& variants, Scenario scenario);

}  // namespace seqplan
