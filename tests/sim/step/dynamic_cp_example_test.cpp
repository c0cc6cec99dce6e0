// Replays the steps that NVIDIA timed in github.com/NVIDIA/Megatron-LM, examples/dynamic_context_parallel at 7dc10b1.
#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <random>

#include "model/scenario/data_rules.hpp"
#include "model/scenario/load.hpp"
#include "sim/step/dataset.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

// The example's mock dataset, which is numpy.random.lognormal() after seed(0): Marsaglia's polar method on MT19937.
std::vector<Count> mock_lengths(std::size_t count) {
  std::mt19937 random(0);
  const auto uniform = [&] {
    const double high = real(static_cast<Count>(random() >> 5));
    return (high * 0x1p26 + real(static_cast<Count>(random() >> 6))) * 0x1p-52 - 1;
  };
  std::vector<Count> lengths;
  while (lengths.size() < count) {
    const double x = uniform();
    const double y = uniform();
    const double square = x * x + y * y;
    if (square >= 1) continue;
    for (const double side : {y, x}) {
      const double normal = side * std::sqrt(-2 * std::log(square) / square);
      lengths.push_back(static_cast<Count>(std::clamp(1024 * std::exp(1.5 * normal - 1.5 * 1.5 / 2), 128.0, 8192.0)));
    }
  }
  return lengths;
}

// As the example reports it: the mean of steps 11 to 30, without the two slowest and the two quickest.
Seconds trimmed_step(int gpus, const Settings& more) {
  constexpr int documents_of_replica = 8;
  const int dp = gpus / 4;
  const Scenario scenario = parse_scenario(
      R"(
        workload = { kind = "training", seq_len = 8192 }
        data = { lengths = [8192], token_budget = 2048 }
        cluster.preset = "gb200-nvl72"  # the example says only that a node has four GPUs
        software.preset = "megatron"
        parallel.zero = 0
        ring.degree = 4
        [model]
        layers = 12
        hidden = 2048
        ffn = 8192
        heads = 16
        kv_heads = 16
        head_dim = 128
        vocab = 131072
        gated_ffn = false
        tied_embeddings = true
      )",
      "example.toml",
      more + Settings{fmt::format("cluster.nodes={}", dp), fmt::format("parallel.dp={}", dp),
                      fmt::format("workload.batch={}", dp)},
      LayoutIs::fixed);
  const std::vector<Count> lengths = mock_lengths(std::size_t{30} * documents_of_replica * dp);
  std::vector<PackedStep> steps;
  for (int step = 10; step < 30; ++step) {
    // The replicas read rows in turn, and the scheduler gathers them replica by replica.
    std::vector<Count> documents;
    for (int replica = 0; replica < dp; ++replica) {
      for (int turn = 0; turn < documents_of_replica; ++turn)
        documents.push_back(lengths[(step * documents_of_replica + turn) * dp + replica] - 1);
    }
    steps.push_back(pack_step(documents, packing_rules(scenario)));
  }
  std::vector<Seconds> times = time_steps(scenario, steps, Engine::analytical).spread.times;
  std::ranges::sort(times);
  return std::reduce(times.begin() + 2, times.end() - 2) / 16.0;
}

TEST_CASE("the mock lengths are NumPy's") {
  // From numpy 2.4, as MockSFTLowLevelDataset of megatron-core 0.21.0 calls it.
  CHECK(mock_lengths(6) == std::vector<Count>{4687, 605, 1443, 8192, 5474, 128});
}

TEST_CASE("dynamic CP gains about what Megatron's example measured") {
  struct Published {
    int gpus;
    double static_ms;
    double dynamic_ms;
  };
  for (const auto& [gpus, static_ms, dynamic_ms] :
       {Published{4, 195.3, 151.9}, {8, 220.1, 155.9}, {16, 226.8, 187.1}, {32, 286.2, 208.1}, {64, 272.0, 181.9}}) {
    const double before = trimmed_step(gpus, {"data.balance=arrival"}).value() * 1e3;
    const double after = trimmed_step(gpus, {"data.balance=dynamic-cp"}).value() * 1e3;
    INFO(fmt::format("{} GPUs: {:.0f} to {:.0f} ms", gpus, before, after));
    CHECK(before / after == about(static_ms / dynamic_ms, 0.15));
  }
}

}  // namespace
}  // namespace seqplan::test
