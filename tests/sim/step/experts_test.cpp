#include <doctest/doctest.h>

#include <cmath>

#include "tests/support/toy_step.hpp"

namespace seqplan::test::toy_step {

TEST_CASE("experts compute only their tokens, which travel there and back") {
  const Prediction result =
      predicted_step(training + Settings{"model.experts=8", "model.active_experts=2", "model.expert_ffn=16",
                                         "parallel.dp=4", "workload.batch=4", "parallel.ep=4"});
  CHECK(expense(result, "experts").time.value() == nanoseconds(4 * 3 * 2.0 * (64 * 2) * (3 * 64 * 16)));
  // Three quarters of 64 tokens x 2 routes x 128 bytes, two ways, in two passes of 4 layers.
  CHECK(expense(result, "expert exchanges").sent_bytes == 0.75 * 64 * 2 * 128 * 2 * 2 * 4);
}

TEST_CASE("a real router loads the fullest rank more, and DeepEP sends a token to a node once") {
  const Settings experts = training + Settings{"model.experts=16",    "model.active_experts=2",
                                               "model.expert_ffn=16", "parallel.dp=16",
                                               "workload.batch=16",   "parallel.ep=16",
                                               "cluster.nodes=2",     "internode.bandwidth=0.01 GB/s"};
  const Prediction plain = predicted_step(experts);
  const Prediction uneven = predicted_step(experts + Settings{"software.router_spread=0.3"});
  CHECK(expense(uneven, "experts").time / expense(plain, "experts").time ==
        doctest::Approx(1 + 0.3 * std::sqrt(std::log(16.0))));
  // Of two routes, one is expected to leave the node, and the chance that any does is 3/4.
  const Prediction deepep = predicted_step(experts + Settings{"software.dispatcher=deepep"});
  CHECK(expense(deepep, "expert exchanges").time / expense(plain, "expert exchanges").time == doctest::Approx(0.75));
}

TEST_CASE("overlapped expert exchanges hide under another micro-batch") {
  const Settings experts = training + Settings{"model.experts=8",
                                               "model.active_experts=2",
                                               "model.expert_ffn=16",
                                               "parallel.dp=4",
                                               "parallel.ep=4",
                                               "software.overlaps_experts=true",
                                               "software.overlaps_gradients=false"};
  CHECK(expense(predicted_step(experts + Settings{"workload.batch=8"}), "expert exchanges").time == Seconds());
  CHECK(expense(predicted_step(experts + Settings{"workload.batch=4"}), "expert exchanges").hidden == Seconds());
  // Recomputation runs alone: 2 micro-batches x 4 layers x 2 exchanges, of which 3/4 of 128 rows leave the GPU.
  const Prediction recomputed = predicted_step(experts + Settings{"workload.batch=8", "training.recompute=full"});
  CHECK(expense(recomputed, "expert exchanges").time.value() == nanoseconds(16 * 96 * 64 * 2));
}

}  // namespace seqplan::test::toy_step
