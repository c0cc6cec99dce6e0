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

// The timing and tallies of the operations from Program::first_timed on.
struct Execution {
  std::chrono::steady_clock::time_point start;   // just after a barrier of all ranks
  std::chrono::steady_clock::time_point issued;  // when the host had made its last call
  std::chrono::steady_clock::time_point end;
  std::array<Tally, 2> tallies;  // by Pass
};

// Wall-clock time, as the rest of seqplan counts it.
inline Seconds to_seconds(std::chrono::steady_clock::duration time) {
  return Seconds(std::chrono::duration<double>(time).count());
}

// Every rank makes the same calls. None changes the inputs, so each can be repeated.
class Executor {
 public:
  // Allocates the program's slots and fills its inputs. It also works out every kernel's tiles and indices, so that a
  // run does not pay for that.
  Executor(Device& device, const Program& program, const Mask& mask, std::uint64_t seed);

  // Issues each kernel once, and no exchange. A GPU builds its plans and loads its code then, which can deadlock once
  // an exchange is waiting for a peer.
  void warm_up();

  Execution run();

  // Runs once more, and returns the span of each operation from Program::first_timed on.
  std::vector<Span> trace();

 private:
  struct Lowered {
    std::vector<Tile> tiles;
    CopyMap copy;
  };

  Tally issue(int index);
  std::array<Tally, 2> issue_operations(int begin, int end);
  void drain();

  Device& device_;
  const Program& program_;
  std::vector<Lowered> lowered_;
};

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
