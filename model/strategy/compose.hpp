// From a scenario's layout to its schedule: Ulysses around a ring or a tiling, either of which may have one rank.
#pragma once

#include "model/scenario/scenario.hpp"
#include "model/schedule/schedule.hpp"

namespace seqplan {

// The layout must have no conflicts. The schedule keeps no reference to the scenario.
Schedule make_schedule(const Scenario& scenario);

// The chunks that the heads allow, of those that the scenario asks for.
int head_chunk_count(const Scenario& scenario);

// About how many operations the programs hold, known before any is made.
struct ScheduleSize {
  Count all_ranks = 0;
  Count representatives = 0;
};

ScheduleSize schedule_size(const Scenario& scenario);

}  // namespace seqplan
