#include "model/base/parallel.hpp"

#include <sched.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <system_error>
#include <thread>
#include <vector>

#include "model/base/watcher.hpp"

namespace seqplan {

std::size_t usable_cores() {
  cpu_set_t allowed;
  return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                             : std::thread::hardware_concurrency();
}

void for_each_in_parallel(std::size_t count, const std::function<void(std::size_t)>& work) {
  WorkContext context = WorkContext::current();
  const std::size_t threads = context.in_parallel || count < 2 ? 1 : std::min(count, usable_cores());
  context.in_parallel |= threads > 1;

  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::size_t first_failed = count;
  std::exception_ptr failure;
  const auto take_turns = [&] {
    const InContext inside(context);
    for (std::size_t index = next++; index < count; index = next++) {
      try {
        stop_if_asked();
        work(index);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex);
        if (index < first_failed) failure = std::current_exception();
        first_failed = std::min(first_failed, index);
      }
    }
  };
  std::vector<std::jthread> others;
  try {
    while (others.size() + 1 < threads) others.emplace_back(take_turns);
  } catch (const std::system_error&) {  // NOLINT(bugprone-empty-catch): under a limit on threads, fewer do the work
  }
  take_turns();
  others.clear();
  if (failure) std::rethrow_exception(failure);
}

}  // namespace seqplan
