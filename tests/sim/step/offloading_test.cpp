#include <doctest/doctest.h>

#include "tests/support/toy_step.hpp"

namespace seqplan::test::toy_step {

TEST_CASE("offloaded inputs cross PCIe twice, beside the kernels where the framework has that") {
  const Settings offloads =
      training + Settings{"training.recompute=full", "training.offload_activations=true", "gpu.pcie_bandwidth=1 GB/s"};
  CHECK(expense(predicted_step(offloads), "offloading").hidden.value() == nanoseconds(2 * 4 * 8192));
  CHECK(expense(predicted_step(offloads + Settings{"software.overlaps_offloading=false"}), "offloading").time.value() ==
        nanoseconds(2 * 4 * 8192));
  CHECK(predicted_step(offloads).memory.host == Bytes(Count{4} * 8192));
}

TEST_CASE("sharded gradients go to the CPU's optimizer in every micro-batch, and whole ones once") {
  const double shard = (4 * (30'720 + 2 * 64) + 2 * 64'000) / 2.0;
  const auto copied = [&](const Settings& more) {
    const Settings offloads{"training.offload_optimizer=true", "parallel.dp=2", "workload.batch=6"};
    return expense(predicted_step(training + offloads + more), "offloading").sent_bytes / shard;
  };
  // The gradients have 4 bytes, and the weights that come back 2.
  CHECK(copied({"parallel.zero=1"}) == doctest::Approx(4 + 2));
  CHECK(copied({"parallel.zero=2", "training.micro_batch=3"}) == doctest::Approx(4 + 2));
  // Three micro-batches send theirs, and the last two first fetch the sum.
  CHECK(copied({"parallel.zero=2"}) == doctest::Approx(5 * 4 + 2));
  CHECK(copied({"parallel.zero=3"}) == doctest::Approx(5 * 4 + 2));
  // One GPU has both shards.
  CHECK(copied({"parallel.zero=2", "parallel.dp=1", "workload.batch=3"}) == doctest::Approx(2 * (5 * 4 + 2)));
}

}  // namespace seqplan::test::toy_step
