#pragma once

#include <cstdint>

#include "backend/tensor.hpp"

namespace seqplan {

// Q, K, V and, for a backward pass, dO: N(0,1) rounded to the attention's dtype. They depend on no layout.
Tensors random_inputs(const Attention& attention, std::uint64_t seed);

}  // namespace seqplan
