// One rank's part in timing a schedule and checking its numbers.
#pragma once

#include "backend/cuda/attention_kernels.hpp"
#include "backend/cuda/gpu.hpp"
#include "backend/micro_schedules.hpp"

namespace seqplan::cuda {

enum class Check : std::uint8_t {
  automatic,  // whole if that takes only seconds, and else sampled
  whole,      // every value against fp64 attention on rank 0's host
  sampled,    // see SampledCheck
  naive,      // every value against a second run with the naive kernel
  none,
};

struct RunOptions {
  Check check = Check::automatic;
  AttentionKernel kernel = AttentionKernel::cudnn;
  std::uint64_t seed = 0;
  int repeats = 10;
  bool spans = false;
  bool without_host = false;  // for a schedule of kernels alone
};

// All ranks call it, and rank 0 gets the result. Ranks beyond the schedule's stay idle.
RunResult run_on_gpu(Gpu& gpu, const WholeSchedule& schedule, const RunOptions& options);

}  // namespace seqplan::cuda
