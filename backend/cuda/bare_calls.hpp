// Times of library calls made directly, with no schedule around them. Each is the median of `repeats`.
#pragma once

#include "backend/cuda/gpu.hpp"
#include "backend/matmul.hpp"

namespace seqplan::cuda {

Seconds time_matmul(Gpu& gpu, const Matmul& matmul, int repeats);
Seconds time_device_copy(Gpu& gpu, Bytes size, int repeats);

// cuDNN on the whole sequence, for the attention's passes. Its mask must be a single band.
Seconds time_bare_attention(Gpu& gpu, const Attention& attention, int repeats);

}  // namespace seqplan::cuda
