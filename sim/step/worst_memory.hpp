// The most memory that a run over a dataset needs. A run has far more steps than the sample, and meets larger packs.
#pragma once

#include "sim/step/memory.hpp"
#include "sim/step/pack_sample.hpp"

namespace seqplan {

Memory worst_memory(const Scenario& scenario, const PackSample& sample, PackScale& scale);

}  // namespace seqplan
