// The GPU behind the doubles of the CUDA runtime, NCCL and cuDNN: one for each thread, in host memory.
//
// Work runs only when the host waits or asks, and then in a seeded random order that streams and events allow. Random
// order alone misses most races, so each task's bytes are also checked against vector clocks when it is issued.
// A broken rule is a sticky error, as a fault on a real GPU is.
#pragma once

#include <cuda_runtime_api.h>

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "backend/cuda/kernels/device_view.hpp"

namespace seqplan::test {

// For each stream, how many of its tasks are known to have ended.
using Clock = std::map<const CUstream_st*, Count>;

struct Touch {
  const std::byte* begin = nullptr;
  const std::byte* end = nullptr;
  bool writes = false;
};

struct Touches {
  std::vector<Touch> all;

  Touches& add(const void* begin, Count size, bool writes);
  Touches& add(const cuda::DeviceView& view, bool writes);
};

struct Task {
  std::string name;
  Touches touches;
  std::function<bool()> advance;  // returns whether it has ended
  bool waits_for_peers = false;
};

}  // namespace seqplan::test

// NOLINTBEGIN(readability-identifier-naming): the runtime's names
struct CUstream_st {
  std::deque<seqplan::test::Task> tasks;
  seqplan::test::Clock clock;
  seqplan::Count ended = 0;
  bool in_open_group = false;
};

struct CUevent_st {
  bool timed = false;
  const CUstream_st* stream = nullptr;
  seqplan::test::Clock clock;
  std::shared_ptr<double> milliseconds;
};
// NOLINTEND(readability-identifier-naming)

namespace seqplan::test {

class FakeGpu {
 public:
  // From the variables DOUBLE_GPUS (8) and DOUBLE_MEMORY (64 MiB).
  static int count();
  static Count memory();

  [[nodiscard]] const std::string& fault() const { return fault_; }
  [[nodiscard]] cudaError_t status() const { return fault_.empty() ? cudaSuccess : cudaErrorLaunchFailure; }
  // Returns `holds`.
  bool require(bool holds, const std::string& otherwise);
  // For calls that may wait for the whole GPU, and so for a peer that is waiting for this rank.
  void require_no_exchange(const std::string& call);

  std::byte* allocate(Count size);
  void release(void* memory);
  [[nodiscard]] Count free_memory() const { return memory() - allocated_; }

  CUstream_st* new_stream() { return &streams_.emplace_back(); }
  CUevent_st* new_event(bool timed) { return &events_.emplace_back(CUevent_st{timed}); }

  void issue(CUstream_st* stream, Task task);
  // As issue(), for code that the driver loads when it first runs.
  void launch(CUstream_st* stream, const std::string& kernel, Touches touches, const std::function<void()>& body);

  // Runs a little. If all of `clock` has then ended, the host knows it from now on.
  bool poll(const Clock& clock);
  void wait_for(const Clock& clock);

 private:
  struct Use {
    Touch touch;
    const CUstream_st* stream = nullptr;
    Count number = 0;
    std::string task;
  };
  struct Allocation {
    std::vector<cuda::Words<4>> words;
    Count size = 0;
    std::vector<Use> uses;
  };

  void check_touch(const Use& use, const Clock& ended);
  void step();

  std::map<const std::byte*, Allocation> allocations_;
  Count allocated_ = 0;
  std::deque<CUstream_st> streams_;
  std::deque<CUevent_st> events_;
  std::set<std::string> loaded_;
  Clock host_;
  std::mt19937 random_;
  std::string fault_;
};

FakeGpu& gpu();

void join(Clock& clock, const Clock& other);
bool has_ended(const Clock& clock);

}  // namespace seqplan::test
