// Walks one rank's program against a device.
#pragma once

#include <array>
#include <chrono>
#include <stdexcept>

#include "backend/device.hpp"
#include "backend/tensor.hpp"

namespace seqplan {

// A run that could not end. The message names the rank and what it was doing.
class ExecutionError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Of the operations from Program::first_timed on.
struct Execution {
  std::chrono::steady_clock::time_point start;  // just after a barrier of all ranks
  std::chrono::steady_clock::time_point end;
  std::array<Tally, 2> tallies;  // by Pass
};

// Allocates the program's slots, and fills its inputs from the whole tensors.
void prepare(Device& device, const Program& program, const Tensors& inputs);

// Every rank must call it. It leaves the inputs as they were, so it can be repeated.
Execution execute(Device& device, const Program& program, const Mask& mask);

// Calls visit(sequence, position, head, offset) for each vector of the view that is not padding. `offset` is where
// Device::store and Device::load have its first value.
template <class Visit>
void for_each_vector(const Program& program, const View& view, Visit visit) {
  Count offset = 0;
  for (const Count position : program.tokens(view).positions()) {
    for (Count sequence = 0; sequence < program.batch; ++sequence) {
      for (const int head : program.heads(view)) {
        if (position != blank && head != blank) visit(sequence, position, head, offset);
        offset += program.buffer(view).width;
      }
    }
  }
}

}  // namespace seqplan
