// Steps over a dataset: the engines time a few of the sampled packs, and the others are scaled from those.
#pragma once

#include <array>
#include <vector>

#include "model/data/packing.hpp"
#include "sim/step/memory.hpp"
#include "sim/step/step_time.hpp"

namespace seqplan {

// One GPU's micro-batches in a step, without the pipeline's bubble and the update.
struct RankInStep {
  struct MicroBatch {
    Interval busy;
    Seconds waits_until;
    int ranks = 1;
    Count documents = 0;
    Count longest = 0;
  };

  Count rank = 0;  // among dp x cp
  std::vector<MicroBatch> micro_batches;
};

struct StepSpread {
  std::vector<Seconds> times;  // of each sampled step
  Seconds median;
  Seconds p95;
  Seconds error;  // of the mean, at 80% confidence
  // Of the mean step.
  double straggler_share = 0;
  double padding_share = 0;
  double tokens = 0;  // without padding
  double micro_batches = 0;
  Flops attention_flops;  // of one forward pass
  Flops index_flops;
  // In the median step, some ranks from the busiest to the least busy.
  std::vector<RankInStep> shown;
};

struct DatasetTime {
  StepTime mean;
  StepSpread spread;
  Memory memory;                      // with the largest pack
  std::array<PassSummary, 2> passes;  // of representative_pack()
  CurvesUsed curves_used;
};

constexpr int usual_representatives = 12;

// Throws InputError if a pack's schedule is too large.
DatasetTime time_dataset(const Scenario& scenario, Engine engine, int representatives = usual_representatives);

// The same for steps that are already packed, by the scenario's rules.
DatasetTime time_steps(const Scenario& scenario, const std::vector<PackedStep>& packed, Engine engine,
                       int representatives = usual_representatives);

// Returns the memory with the largest of the sampled packs.
Memory dataset_memory(const Scenario& scenario);

// Returns the scenario with the sampled pack that stands for the most work.
Scenario representative_pack(const Scenario& scenario);

}  // namespace seqplan
