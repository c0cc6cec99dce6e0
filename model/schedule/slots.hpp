// Places buffers in allocations. Two buffers share one only if the program already orders every use of the first
// before every use of the second, so reuse costs no time and the memory does not depend on timing.
#pragma once

#include <array>
#include <vector>

#include "model/schedule/program.hpp"

namespace seqplan {

// For each stream, the index of an operation, or -1 for none.
class StreamClock {
 public:
  StreamClock() { operations_.fill(-1); }

  int& operator[](int stream) { return operations_.at(stream); }
  int operator[](int stream) const { return operations_.at(stream); }

  void include(const StreamClock& other);
  void restrict_to(const StreamClock& other);
  [[nodiscard]] bool covers(const StreamClock& other) const;

 private:
  std::array<int, stream_count> operations_{};
};

struct Lifetime {
  bool is_input = false;
  bool is_output = false;
  int first_use = -1;
  StreamClock ended_before;  // what has ended before any use starts
  StreamClock last_use;

  void add_use(int operation, Stream stream, const StreamClock& ended);
};

// Fills program.slots and each buffer's slot.
void place_in_slots(Program& program, const std::vector<Lifetime>& lifetimes);

}  // namespace seqplan
