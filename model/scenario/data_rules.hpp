// What a scenario's keys say about packing its dataset.
#pragma once

#include <vector>

#include "model/data/packing.hpp"
#include "model/scenario/rules.hpp"

namespace seqplan {

// Returns how many packs a micro-batch joins, where no token budget is given.
int packs_in_micro_batch(const Scenario& scenario);

// Returns the most tokens that a rank takes in a micro-batch: data.token_budget, or its share of a micro-batch.
Count token_budget(const Scenario& scenario);

PackingRules packing_rules(const Scenario& scenario);

// Returns the longest document that a framework is told to expect: a pack, or less where the budget holds less.
Count longest_sample(const Scenario& scenario);

// Returns the documents in a step for a framework that counts its batch in them: the mean, as a multiple of dp. For an
// interleaved pipeline it is a multiple of dp x pp, or Megatron would stop at a step with too few for its
// micro-batches.
Count documents_in_batch(const Scenario& scenario);
Count nearest_batch(double documents, Count multiple);

// Return those of the job conflicts, and of the layout conflicts, that are about [data].
std::vector<Conflict> data_conflicts(const Scenario& scenario);
std::vector<Conflict> batching_conflicts(const Scenario& scenario);

// Returns what a user should know of how the dataset is split and sampled.
Notes notes_on_data(const Job& job);

}  // namespace seqplan
