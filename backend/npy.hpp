#pragma once

#include <string>

#include "backend/tensor.hpp"

namespace seqplan {

// The bytes of a float32 .npy file, shaped (batch, tokens, heads, width).
std::string to_npy(const Tensor& tensor);

}  // namespace seqplan
