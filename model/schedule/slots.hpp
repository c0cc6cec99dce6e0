// Places buffers in allocations. Two buffers share one only if the program already orders every use of the first
// before every use of the second, so reuse costs no time and the memory does not depend on timing.
#pragma once

#include <algorithm>
#include <array>
#include <vector>

#include "model/schedule/program.hpp"

namespace seqplan {

// For each stream, the index of an operation, or -1 for none.
class StreamClock {
 public:
  StreamClock() { operations_.fill(-1); }

  int& operator[](int stream) { return operations_[stream]; }
  int operator[](int stream) const { return operations_[stream]; }

  // By value, which lets the compiler take all streams in one instruction.
  void include(StreamClock other) {
    for (int stream = 0; stream < stream_count; ++stream) (*this)[stream] = std::max((*this)[stream], other[stream]);
  }
  void restrict_to(StreamClock other) {
    for (int stream = 0; stream < stream_count; ++stream) (*this)[stream] = std::min((*this)[stream], other[stream]);
  }
  [[nodiscard]] bool covers(const StreamClock& other) const {
    int differences = 0;
    for (int stream = 0; stream < stream_count; ++stream) differences |= (*this)[stream] - other[stream];
    return differences >= 0;
  }
  [[nodiscard]] int latest() const { return std::ranges::max(operations_); }

 private:
  std::array<int, stream_count> operations_{};
};

struct Lifetime {
  bool is_input = false;
  bool is_output = false;
  int first_use = -1;
  StreamClock ended_before;  // what has ended before any use starts
  StreamClock last_use;

  void add_use(int operation, Stream stream, const StreamClock& ended) {
    if (first_use < 0) {
      first_use = operation;
      ended_before = ended;
    } else {
      ended_before.restrict_to(ended);
    }
    last_use[index_of(stream)] = operation;
  }
};

// Fills program.slots and each buffer's slot afresh.
void place_in_slots(Program& program, const std::vector<Lifetime>& lifetimes);

}  // namespace seqplan
