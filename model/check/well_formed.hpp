// The rules that each program must keep by itself. Once they hold, every index in it is safe to follow.
#pragma once

#include <vector>

#include "model/check/fault.hpp"
#include "model/schedule/program.hpp"

namespace seqplan::checking {

void check_well_formed(const Attention& attention, const std::vector<Program>& programs, Faults& faults);

}  // namespace seqplan::checking
