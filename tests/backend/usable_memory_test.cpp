#include "backend/usable_memory.hpp"

#include <doctest/doctest.h>

#include "tests/support/files.hpp"

namespace seqplan::test {
namespace {

TEST_CASE("a batch job may use what the tightest of its control groups allows") {
  const ScratchFolder root;
  const Bytes unconfined = usable_memory(root.path());
  CHECK(unconfined > Bytes(5'000'000));
  std::filesystem::create_directories(root.path("proc/self"));
  std::filesystem::create_directories(root.path("sys/fs/cgroup/job/step"));
  static_cast<void>(root.write("proc/self/cgroup", "1:cpu:/other\n0::/job/step\n"));
  static_cast<void>(root.write("sys/fs/cgroup/job/step/memory.max", "max\n"));
  CHECK(usable_memory(root.path()) == unconfined);
  static_cast<void>(root.write("sys/fs/cgroup/job/memory.max", "5000000\n"));
  CHECK(usable_memory(root.path()) == Bytes(5'000'000));
  static_cast<void>(root.write("sys/fs/cgroup/memory.max", "4000000\n"));
  CHECK(usable_memory(root.path()) == Bytes(4'000'000));
}

}  // namespace
}  // namespace seqplan::test
