#pragma once

#include <cuda_runtime_api.h>

#include <variant>

#include "backend/cuda/kernels/attention.hpp"
#include "backend/cuda/kernels/elementwise.hpp"

namespace seqplan::cuda {

using Kernel = std::variant<FillKernel, RandomKernel, CopyKernel, MoveKernel, QuantiseKernel, MergeKernel,
                            MergeLseKernel, AccumulateKernel, StatsKernel, NaiveForward, NaiveBackward>;

// Runs the kernel once for each point of its grid, which may be empty.
[[nodiscard]] cudaError_t launch_kernel(const Kernel& kernel, cudaStream_t stream);

}  // namespace seqplan::cuda
