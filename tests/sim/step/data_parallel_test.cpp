#include <doctest/doctest.h>

#include "tests/support/toy_step.hpp"

namespace seqplan::test::toy_step {

TEST_CASE("each ZeRO stage sends what its paper counts") {
  const double half = (4 * (30'720 + 2 * 64) + 2 * 64'000) / 2.0;
  const auto sent = [](const std::string& stage) {
    const Prediction result =
        predicted_step(training + Settings{"parallel.dp=2", "workload.batch=6", "parallel.zero=" + stage});
    return std::pair(expense(result, "gradient reduction").sent_bytes, expense(result, "weight gathers").sent_bytes);
  };
  // fp32 gradients and bf16 weights, in three micro-batches.
  CHECK(sent("0") == std::pair(2 * 4 * half, 0.0));
  CHECK(sent("1") == std::pair(4 * half, 2 * half));
  CHECK(sent("2") == std::pair(3 * 4 * half, 2 * half));
  // The embedding and the head are still gathered in backward.
  CHECK(sent("3") == std::pair(3 * 4 * half, 3 * 2 * (2 * half - 64'000)));
}

TEST_CASE("gradients are hidden only where the stack overlaps them") {
  const Settings replicas = training + Settings{"parallel.dp=2", "workload.batch=2"};
  const Expense apart =
      expense(predicted_step(replicas + Settings{"software.overlaps_gradients=false"}), "gradient reduction");
  const Expense beside = expense(predicted_step(replicas), "gradient reduction");
  CHECK(apart.hidden == Seconds());
  CHECK(beside.hidden > beside.time);
  CHECK((beside.time + beside.hidden) / apart.time == doctest::Approx(1));
}

TEST_CASE("a prefetch hides under the layer before it, in both engines") {
  // Half of a layer's 30,848 weights, or of an end's 64,000, in 2 bytes.
  constexpr double layer_gather = 30'848;
  constexpr double end_gather = 64'000;
  const Scenario scenario =
      scenario_with(toy + Settings{"workload.kind=prefill", "workload.batch=2", "parallel.dp=2", "parallel.zero=3"});
  for (const Engine engine : {Engine::analytical, Engine::event}) {
    const Expense gathers = expense(predict(scenario, engine), "weight gathers");
    // The embedding takes no time, so the first layer's gather shows too.
    CHECK(gathers.time.value() == nanoseconds(end_gather + layer_gather));
    CHECK(gathers.hidden.value() == nanoseconds(3 * layer_gather + end_gather));
  }
}

TEST_CASE("a prefetch and a ring hop share a NIC, in both engines") {
  // Kernels take no time. Each rank of two nodes sends K and V of 32 tokens x 2 heads x 8 in each of 4 layers, and half
  // of all weights.
  const Scenario scenario =
      scenario_with(toy + Settings{"workload.kind=prefill", "mask.causal=false", "cluster.nodes=2",
                                   "cluster.gpus_per_node=1", "internode.nics_per_node=1", "internode.bandwidth=1 GB/s",
                                   "gpu.peak=1e6 TFLOP/s", "ring.degree=2", "ring.exchange=p2p", "parallel.zero=3"});
  const double shared = 4 * 2048 + 4 * 30'848 + 2 * 64'000;
  const double sustained = OperationCosts(scenario).profile().sustained_network;
  REQUIRE(sustained == 1);
  for (const Engine engine : {Engine::analytical, Engine::event})
    CHECK(predict(scenario, engine).time().value() == doctest::Approx(shared * 1e-9).scale(0).epsilon(1e-4));
}

TEST_CASE("each message of an all-to-all gets as much of a link as a prefetch, in both engines") {
  // Each of 4 layers exchanges Q, K, V and O: three quarters of 16 tokens x 32 x 2 bytes. Its three messages get three
  // quarters of the link, so they take a third longer.
  const Scenario scenario = scenario_with(toy + Settings{"workload.kind=prefill", "gpu.peak=10 GFLOP/s",
                                                         "model.kv_heads=4", "ulysses.degree=4", "parallel.zero=3"});
  for (const Engine engine : {Engine::analytical, Engine::event})
    CHECK(expense(predict(scenario, engine), "links shared with ZeRO").time.value() ==
          nanoseconds(4 * 4 * 768 / 3.0).epsilon(1e-3));
}

TEST_CASE("HSDP gathers inside the group, and sums each shard over the replicas") {
  const double all = 4 * (30'720 + 2 * 64) + 2 * 64'000;
  const Prediction result = predicted_step(
      training + Settings{"parallel.dp=8", "workload.batch=8", "parallel.zero=1", "parallel.zero_group=2"});
  CHECK(expense(result, "weight gathers").sent_bytes == 2 * all / 2);
  // Half of the fp32 gradients, and then an all-reduce of the other half over 4 replicas.
  CHECK(expense(result, "gradient reduction").sent_bytes == 4 * all / 2 * (1 + 2 * 0.75));
}

TEST_CASE("overlapped weight gathers show only for the embedding and the first layer") {
  const Prediction result =
      predicted_step(training + Settings{"parallel.dp=2", "workload.batch=4", "software.overlaps_weight_gathers=true"});
  CHECK(expense(result, "weight gathers").time.value() == nanoseconds(64'000 + 30'848));
}

}  // namespace seqplan::test::toy_step
