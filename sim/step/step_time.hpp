// Puts a step together from one layer of each kind.
#pragma once

#include "sim/step/layers.hpp"

namespace seqplan {

struct StepTime {
  Ledger ledger;       // of the stage that computes longest, with its waiting for the others
  Flops matrix_flops;  // as executed on all GPUs, with padding, replicas and recomputation
  CurvesUsed curves_used;
};

StepTime time_step(const Scenario& scenario, const AttentionCosts& attention);
// Quicker, where the costs are at hand. They do not depend on the layout.
StepTime time_step(const Scenario& scenario, const AttentionCosts& attention, const OperationCosts& costs);

}  // namespace seqplan
