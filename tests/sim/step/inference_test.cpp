#include <doctest/doctest.h>

#include "tests/support/toy_step.hpp"

namespace seqplan::test::toy_step {

TEST_CASE("prefill needs one row of logits, and decode one token of each sequence") {
  CHECK(predicted_step(toy + Settings{"workload.kind=prefill"}).time().value() ==
        nanoseconds(4 * (layer_products + layer_attention) + head / 64));
  const double token = 4 * (layer_products / 64 + 4 * 64 * 32) + head / 64;
  CHECK(predicted_step(toy + Settings{"workload.kind=decode", "workload.batch=3"}).time().value() ==
        nanoseconds(3 * token));
  CHECK(predicted_step(toy + Settings{"workload.kind=decode", "workload.seq_len=1", "workload.cached_tokens=63"})
            .time()
            .value() == nanoseconds(token));
}

TEST_CASE("a ring shares out the cache of a decoding batch") {
  const Settings decode = toy + Settings{"workload.kind=decode", "workload.seq_len=1M", "workload.batch=8"};
  const Prediction ring = predicted_step(decode + Settings{"ring.degree=4"});
  CHECK(ring.time() / predicted_step(decode).time() == doctest::Approx(0.25).epsilon(0.01));
  CHECK(ring.passes.front().total_pairs == Count{8} * 4 << 20);
}

TEST_CASE("under Ulysses x ring, each sequence of a decoding batch reads its own cache") {
  // Each of 8 GPUs has 2 KV heads of 128 for half of the tokens of 4 sequences, in 32 layers: 64 GiB.
  const Settings decode =
      llama_64k() + Settings{"model.preset=llama-3.1-8b",  "workload.kind=decode", "workload.seq_len=1M",
                             "workload.batch=4",           "ulysses.degree=4",     "ring.degree=2",
                             "gpu.memory_bandwidth=1 TB/s"};
  for (const std::string layout : {"zigzag", "contiguous", "striped"}) {
    const Prediction result = predict(scenario_with(decode + Settings{"ring.layout=" + layout}), Engine::analytical);
    const double reads = expense(result, "attention").time.value() / (64 * 0x1p30 / 1e12);
    CHECK(reads > 1);
    CHECK(reads < 1.5);
  }
}

TEST_CASE("diffusion repeats the model for each step and guidance pass") {
  const Settings sample = toy + Settings{"workload.kind=diffusion", "model.pattern=X", "workload.text_tokens=8",
                                         "workload.steps=10", "workload.guidance=true"};
  // No mask. Cross-attention projects the 64 tokens in and out, and the 8 of the text to K and V.
  const double layer = layer_products + 4 * 64 * (64 + 8) * 32 + 2.0 * 64 * 2 * 2048 + 2.0 * 8 * 2048;
  CHECK(predicted_step(sample).time().value() == nanoseconds(20 * 4 * layer));
  CHECK(predicted_step(sample + Settings{"parallel.cfg=2"}).time().value() == nanoseconds(10 * 4 * layer));
  CHECK(predicted_step(sample + Settings{"workload.fixed_time=2 s"}).time().value() ==
        nanoseconds(20 * 4 * layer + 2e9));
}

}  // namespace seqplan::test::toy_step
