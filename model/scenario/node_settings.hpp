// What follows for a node from a topology file, or from a GPU or fabric other than its preset's.
#pragma once

#include <filesystem>

#include "model/scenario/scenario.hpp"

namespace seqplan {

// Fills the keys that the scenario does not give itself. Throws InputError if the file cannot be read.
void apply_topology(Scenario& scenario, const std::filesystem::path& file);

// `usual` is the scenario's cluster preset alone.
void reconcile_with_preset(Scenario& scenario, const Scenario& usual);

}  // namespace seqplan
