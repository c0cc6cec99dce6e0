// What every strategy is: a function that writes attention's forward pass, and returns how to write its backward pass.
#pragma once

#include <functional>

#include "model/schedule/builder.hpp"

namespace seqplan {

// Also their three gradients.
struct Qkv {
  View q, k, v;
};

// K and V, or their gradients.
struct Kv {
  View k, v;
};

struct Output {
  View o, lse;
};

struct Attended {
  View o;                                        // with the labels of Q, in the workload's dtype
  std::function<Qkv(const View& d_o)> backward;  // returns gradients with the labels of Q, K and V
};

// Takes whole buffers in the workload's dtype. Its backward function keeps a reference to the builder.
using Strategy = std::function<Attended(ProgramBuilder&, const Qkv&)>;

}  // namespace seqplan
