// The kernels that work vector by vector.
#pragma once

#include "backend/copy_map.hpp"
#include "backend/cpu/memory.hpp"

namespace seqplan {

void run_merge(Memory& memory, const Merge& kernel);
void run_accumulate(Memory& memory, const Accumulate& kernel);
void run_copy(Memory& memory, const CopyMap& kernel);

}  // namespace seqplan
