// A model that is small enough to count a step's FLOPs and bytes by hand.
#pragma once

#include <doctest/doctest.h>

#include <algorithm>

#include "sim/predict.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test::toy_step {

// A layer has 64 x (32 + 16 + 16) + 32 x 64 + 3 x 64 x 128 = 30,720 weights in matrices, and the head has 64 x 1,000.
// One sequence has 4 heads x 64 x 65 / 2 = 8,320 pairs of 32 FLOPs. A GPU does a FLOP in a nanosecond, and sends a byte
// in one.
inline const Settings toy{"model.layers=4",     "model.hidden=64",           "model.ffn=128",
                          "model.vocab=1000",   "workload.dtype=bf16",       "software.preset=ideal",
                          "gpu.peak=1 GFLOP/s", "intranode.bandwidth=1 GB/s"};
inline const Settings training = toy + Settings{"workload.kind=training"};

constexpr double layer_products = 2.0 * 64 * 30'720;
constexpr double layer_attention = 8'320 * 32;
constexpr double head = 2.0 * 64 * 64'000;
constexpr double layer_both_ways = 3 * layer_products + 3.5 * layer_attention;

inline Prediction predicted_step(const Settings& settings) {
  return predict(scenario_with(settings), Engine::analytical);
}

inline doctest::Approx nanoseconds(double count) { return doctest::Approx(count * 1e-9).scale(0); }

inline Expense expense(const Prediction& result, std::string_view component) {
  const auto found = std::ranges::find(result.expenses, component, &Expense::component);
  return found == result.expenses.end() ? Expense{} : *found;
}

}  // namespace seqplan::test::toy_step
