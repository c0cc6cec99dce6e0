#include "tests/cuda/double/fake_gpu.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <thread>

namespace seqplan::test {
namespace {

thread_local FakeGpu this_threads_gpu;

Count from_environment(const char* name, Count otherwise) {
  const char* value = std::getenv(name);
  return value == nullptr ? otherwise : std::stoll(value);
}

bool covers(const Clock& clock, const CUstream_st* stream, Count number) {
  return clock.contains(stream) && clock.at(stream) >= number;
}

}  // namespace

void join(Clock& clock, const Clock& other) {
  for (const auto& [stream, number] : other) clock[stream] = std::max(clock[stream], number);
}

bool has_ended(const Clock& clock) {
  return std::ranges::all_of(clock, [](const auto& entry) { return entry.first->ended >= entry.second; });
}

Touches& Touches::add(const void* begin, Count size, bool writes) {
  const auto* first = static_cast<const std::byte*>(begin);
  if (size == 0) return *this;
  if (!all.empty() && all.back().end == first && all.back().writes == writes) {
    all.back().end += size;
  } else {
    all.push_back({first, first + size, writes});
  }
  return *this;
}

Touches& Touches::add(const cuda::DeviceView& view, bool writes) {
  for (Count row = 0; row < view.rows; ++row) {
    for (int index = 0; index < view.batch * view.heads; ++index)
      add(view.at(row, view.item(index, 1)), view.vector_size, writes);
  }
  return *this;
}

FakeGpu& gpu() { return this_threads_gpu; }

int FakeGpu::count() { return static_cast<int>(from_environment("DOUBLE_GPUS", 8)); }
Count FakeGpu::memory() { return from_environment("DOUBLE_MEMORY", 64 << 20); }

bool FakeGpu::require(bool holds, const std::string& otherwise) {
  if (!holds && fault_.empty()) fault_ = otherwise;
  return holds;
}

void FakeGpu::require_no_exchange(const std::string& call) {
  for (const CUstream_st& stream : streams_) {
    require(std::ranges::none_of(stream.tasks, &Task::waits_for_peers), call + " while an exchange is under way");
  }
}

std::byte* FakeGpu::allocate(Count size) {
  require_no_exchange("cudaMalloc");
  constexpr std::uint32_t nan = 0xffffffff;
  // One more, so that no allocation begins where another ends.
  Allocation allocation{std::vector(size / 16 + 1, cuda::Words<4>{{{nan, nan, nan, nan}}}), size};
  auto* memory = reinterpret_cast<std::byte*>(allocation.words.data());
  allocations_.emplace(memory, std::move(allocation));
  allocated_ += size;
  return memory;
}

void FakeGpu::release(void* memory) {
  require_no_exchange("cudaFree");
  for (const CUstream_st& stream : streams_) wait_for(stream.clock);
  const auto allocation = allocations_.find(static_cast<std::byte*>(memory));
  if (!require(allocation != allocations_.end(), "cudaFree of what was not allocated")) return;
  allocated_ -= allocation->second.size;
  allocations_.erase(allocation);
}

void FakeGpu::check_touch(const Use& use, const Clock& ended) {
  auto after = allocations_.upper_bound(use.touch.begin);
  if (after == allocations_.begin() || use.touch.end > std::prev(after)->first + std::prev(after)->second.size) {
    require(false, use.task + " reaches outside device memory");
    return;
  }
  std::vector<Use>& uses = std::prev(after)->second.uses;
  if (!uses.empty() && covers(host_, uses.front().stream, uses.front().number)) {
    std::erase_if(uses, [&](const Use& old) { return covers(host_, old.stream, old.number); });
  }
  for (const Use& old : uses) {
    if (old.touch.end <= use.touch.begin || use.touch.end <= old.touch.begin) continue;
    if ((!old.touch.writes && !use.touch.writes) || covers(ended, old.stream, old.number)) continue;
    require(false,
            fmt::format("race: {} {} bytes that {} may still be {}", use.task, use.touch.writes ? "writes" : "reads",
                        old.task, old.touch.writes ? "writing" : "reading"));
  }
  uses.push_back(use);
}

void FakeGpu::issue(CUstream_st* stream, Task task) {
  if (!require(stream != nullptr, task.name + " is on the default stream")) return;
  require(!stream->in_open_group, task.name + " would come before the NCCL calls of an open group");
  join(stream->clock, host_);
  const Count number = ++stream->clock[stream];
  for (const Touch& touch : task.touches.all) check_touch({touch, stream, number, task.name}, stream->clock);
  stream->tasks.push_back(std::move(task));
}

void FakeGpu::launch(CUstream_st* stream, const std::string& kernel, Touches touches,
                     const std::function<void()>& body) {
  if (loaded_.insert(kernel).second) require_no_exchange("the first launch of " + kernel);
  issue(stream, {kernel, std::move(touches), [body] {
                   body();
                   return true;
                 }});
}

void FakeGpu::step() {
  const std::size_t first = random_();
  for (std::size_t turn = 0; turn < streams_.size() && fault_.empty(); ++turn) {
    CUstream_st& stream = streams_[(first + turn) % streams_.size()];
    if (stream.tasks.empty() || !stream.tasks.front().advance()) continue;
    stream.tasks.pop_front();
    ++stream.ended;
    return;
  }
  std::this_thread::sleep_for(std::chrono::microseconds(50));
}

bool FakeGpu::poll(const Clock& clock) {
  if (!has_ended(clock)) step();
  if (!has_ended(clock)) return false;
  join(host_, clock);
  return true;
}

void FakeGpu::wait_for(const Clock& clock) {
  const auto start = std::chrono::steady_clock::now();
  while (fault_.empty() && !poll(clock)) {
    require(std::chrono::steady_clock::now() - start < std::chrono::minutes(1), "the host is blocked for good");
  }
}

}  // namespace seqplan::test
