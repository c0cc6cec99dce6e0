#include <doctest/doctest.h>

#include <algorithm>

#include "tests/support/toy_step.hpp"

namespace seqplan::test::toy_step {

TEST_CASE("linear-attention and Mamba layers have their own context-parallel traffic") {
  const Settings one_layer =
      training + Settings{"model.layers=1",       "workload.seq_len=64k",    "ulysses.degree=8",
                          "model.heads=8",        "model.state_heads=32",    "model.state_groups=2",
                          "model.state_size=128", "model.state_head_dim=128"};
  const auto each_way = [&](const Settings& more) {
    return expense(predicted_step(one_layer + more), "state exchanges").sent_bytes / 2;
  };
  // 7 x 32 heads x 128 x (128 + 128) x 4 bytes, whatever the length.
  CHECK(each_way({"model.pattern=L"}) == 28 << 20);
  CHECK(each_way({"model.pattern=L", "workload.seq_len=1M"}) == 28 << 20);
  // 7/8 x 8,192 tokens x 2 bytes x (3 x 4,096 + 2 x 8 x 128 + 32), with the 2 groups replicated over 8 ranks.
  CHECK(each_way({"model.pattern=M"}) == 7168.0 * 2 * 14'368);
}

TEST_CASE("window layers attend less, and the reported attention is the full layers'") {
  const Prediction result =
      predicted_step(toy + Settings{"workload.kind=prefill", "model.pattern=WA", "model.window=4"});
  const double window_pairs = 4 * (1 + 2 + 3 + 61 * 4);
  CHECK(expense(result, "attention").time.value() == nanoseconds(2 * layer_attention + 2 * window_pairs * 32));
  CHECK(result.passes.front().total_pairs == 8'320);
}

TEST_CASE("chunk layers attend within their chunks, and within documents too") {
  const auto attention = [](const Settings& settings) {
    return expense(predicted_step(toy + Settings{"model.pattern=3CA", "model.chunk=24"} + settings), "attention").time;
  };
  const auto flops = [](std::initializer_list<double> runs) {
    double pairs = 0;
    for (const double tokens : runs) pairs += 4 * tokens * (tokens + 1) / 2;
    return pairs * 32;
  };
  CHECK(attention({"workload.kind=prefill"}).value() == nanoseconds(flops({64}) + 3 * flops({24, 24, 16})));
  CHECK(attention({"workload.kind=prefill", "mask.documents=[10, 38, 16]"}).value() ==
        nanoseconds(flops({10, 38, 16}) + 3 * flops({10, 14, 24, 16})));
  CHECK(attention({"workload.kind=prefill", "mask.document_length=32"}).value() ==
        nanoseconds(flops({32, 32}) + 3 * flops({24, 8, 16, 16})));
  // Wherever in its chunk the new token falls.
  for (const int cached : {48, 60}) {
    CHECK(attention({"workload.kind=decode", "workload.seq_len=1", "workload.cached_tokens=" + std::to_string(cached)})
              .value() == nanoseconds(4 * 32 * (cached + 1 + 3 * 24)));
  }
}

TEST_CASE("a chunk layer caches one chunk") {
  const Memory memory =
      predicted_step(toy + Settings{"workload.kind=prefill", "model.pattern=3CA", "model.chunk=24"}).memory;
  const auto cache = std::ranges::find_if(memory.parts, [](const auto& part) { return part.name == "kv_cache"; });
  REQUIRE(cache != memory.parts.end());
  // K and V of 2 heads of 8, in 2 bytes.
  CHECK(cache->size == Bytes(Count{64 + 3 * 24} * 2 * 2 * 8 * 2));
}

}  // namespace seqplan::test::toy_step
