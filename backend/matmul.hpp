#pragma once

#include "model/workload/dtype.hpp"

namespace seqplan {

// m tokens through a linear layer from k features to n. The weights are stored n by k, as PyTorch has them.
struct Matmul {
  Dtype dtype = Dtype::bf16;  // fp8 gives a bf16 result
  Count m = 0;
  Count n = 0;
  Count k = 0;
};

}  // namespace seqplan
