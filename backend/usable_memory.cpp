#include "backend/usable_memory.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <string>

namespace seqplan {
namespace {

std::filesystem::path own_control_group(const std::filesystem::path& root) {
  std::ifstream groups(root / "proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::/")) return line.substr(4);
  }
  return {};
}

}  // namespace

Bytes usable_memory(const std::filesystem::path& root) {
  std::uint64_t least = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    if (rlimit limit{}; getrlimit(resource, &limit) == 0) least = std::min<std::uint64_t>(least, limit.rlim_cur);
  }
  for (std::filesystem::path group = own_control_group(root);; group = group.parent_path()) {
    // A group without a limit has the word "max" there.
    if (std::uint64_t limit = 0; std::ifstream(root / "sys/fs/cgroup" / group / "memory.max") >> limit)
      least = std::min(least, limit);
    if (!group.has_relative_path()) return Bytes(static_cast<Count>(least));
  }
}

Bytes memory_of_threads(Count threads) {
  constexpr Bytes usual_stack(8 << 20);
  rlimit limit{};
  return getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY ? usual_stack * threads : Bytes();
}

}  // namespace seqplan
