// Spreads independent pieces of work over the cores.
#pragma once

#include <algorithm>
#include <atomic>
#include <future>
#include <thread>
#include <vector>

namespace seqplan {

// Calls work(index) once for each index below `count`, and passes on an exception once all threads have ended.
template <class Work>
void for_each_in_parallel(std::size_t count, const Work& work) {
  std::atomic<std::size_t> next = 0;
  const auto take_turns = [&] {
    for (std::size_t index = next++; index < count; index = next++) work(index);
  };
  std::vector<std::future<void>> others;
  while (others.size() + 1 < std::min<std::size_t>(count, std::thread::hardware_concurrency())) {
    others.push_back(std::async(std::launch::async, take_turns));
  }
  take_turns();
  for (std::future<void>& other : others) other.get();
}

}  // namespace seqplan
