// Proves that streams and waits order any two uses of the same memory, unless both only read. Different buffers in one
// slot count as the same memory, whatever their views.
#pragma once

#include "model/check/fault.hpp"
#include "model/schedule/program.hpp"

namespace seqplan::checking {

void check_races(const Program& program, Faults& faults);

}  // namespace seqplan::checking
