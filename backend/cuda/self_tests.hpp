// What one GPU can show about the backend, for scripts/gpu-check. Each reports lines for people.
#pragma once

#include <functional>
#include <string>

#include "backend/cuda/run_on_gpu.hpp"

namespace seqplan::cuda {

using Say = std::function<void(const std::string& line)>;

// Sends a block to the rank itself through NCCL. Returns whether it arrived unchanged.
bool check_self_send(Gpu& gpu, const Say& say);

// Ratios to library calls in the same run, beside their targets. Returns whether all are met.
// A ring's ranks run one after another; one rank brings the element-wise kernels too. The mask must be one cuDNN call.
bool check_speed(Gpu& gpu, const WholeSchedule& schedule, int repeats, const Say& say);

// How much a ring step's kernel is slowed by a send to the rank itself.
void report_overlap(Gpu& gpu, const WholeSchedule& ring, int repeats, const Say& say);

}  // namespace seqplan::cuda
