#include <doctest/doctest.h>

#include "tests/support/toy_step.hpp"

namespace seqplan::test::toy_step {

TEST_CASE("one ideal GPU trains at the floor, and MFU does not count the scores twice") {
  const Prediction result = predicted_step(training);
  const double flops = 4 * layer_both_ways + 3 * head;
  CHECK(result.time().value() == nanoseconds(flops));
  CHECK(result.floor.value() == nanoseconds(flops));
  CHECK(result.mfu == doctest::Approx((flops - 4 * 0.5 * layer_attention) / flops));
}

TEST_CASE("recomputation adds time but no useful work, and repeats the forward exchanges") {
  const Settings ring = training + Settings{"ring.degree=2"};
  const Prediction none = predicted_step(ring);
  const Prediction selective = predicted_step(ring + Settings{"training.recompute=selective"});
  const Prediction full = predicted_step(ring + Settings{"training.recompute=full"});
  CHECK((selective.time() - none.time()).value() == nanoseconds(4 * 2.0 * 32 * (3 * 64 * 128)));
  CHECK((full.breakdown.compute - none.breakdown.compute).value() ==
        nanoseconds(4 * (layer_products + layer_attention) / 2));
  CHECK(full.floor == none.floor);
  // Forward passes on 32 tokens of 2 heads of K and V.
  CHECK(expense(full, "attention exchanges").sent_bytes - expense(none, "attention exchanges").sent_bytes ==
        4 * (32 * 2 * 16 * 2));
}

TEST_CASE("tensor parallelism gathers and scatters round each block, in both passes") {
  const Expense tp = expense(predicted_step(training + Settings{"parallel.tp=2"}), "tensor-parallel exchanges");
  // Half of 64 x 64 x 2 bytes, for 4 layers x 2 blocks x 2 collectives, and once at each end of the model.
  const double bytes = 4096.0 * (16 + 2) * 2;
  CHECK(tp.sent_bytes == bytes);
  CHECK(tp.time.value() == nanoseconds(bytes));
  const Settings overlapped = training + Settings{"parallel.tp=2", "software.overlaps_tp=true"};
  CHECK(expense(predicted_step(overlapped), "tensor-parallel exchanges").time.value() == nanoseconds(4096 * 2 * 2));
}

TEST_CASE("FP8 speeds up the layers' products alone, at a peak that follows the 16-bit one") {
  const double ratio = 1979.0 / 989;
  CHECK(predicted_step(training + Settings{"workload.linear_dtype=fp8"}).floor.value() ==
        nanoseconds(4 * (3 * layer_products / ratio + 3.5 * layer_attention) + 3 * head));
}

TEST_CASE("a layer costs the larger of its host time and its device time") {
  const Settings prefill{"workload.kind=prefill", "model.layers=4",   "model.hidden=64",
                         "model.ffn=128",         "model.vocab=1000", "software.layer_kernels=10"};
  // 4 products, 10 small kernels and attention, in 4 layers, and then the embedding, the head and the sampling.
  CHECK(predicted_step(prefill + Settings{"software.host_cost=1 s"}).time().value() == doctest::Approx(63));
  CHECK(predicted_step(prefill + Settings{"software.host_cost=1 us"}).time() ==
        predicted_step(prefill + Settings{"software.host_cost=0"}).time());
}

TEST_CASE("some layers recompute, and a tiled block runs once more") {
  const Seconds plain = predicted_step(training).time();
  const auto more = [&](const Settings& settings) {
    return (predicted_step(training + settings).time() - plain).value();
  };
  const double block = 2.0 * 64 * (3 * 64 * 128);
  CHECK(more({"training.recompute=full", "training.recompute_layers=3"}) ==
        nanoseconds(3 * (layer_products + layer_attention)));
  CHECK(more({"training.tiled_ffn=true"}) == nanoseconds(4 * block));
  CHECK(more({"training.tiled_ffn=true", "training.recompute=full"}) ==
        nanoseconds(4 * (layer_products + layer_attention + block)));
}

TEST_CASE("LoRA leaves out the frozen weights' gradients") {
  // Q, K and V each have an adapter, and so do the gate and the up-projection.
  const double adapters = 2 * ((3 * 64 + 64) + (32 + 64) + (2 * 64 + 256) + (128 + 64));
  const Prediction result = predicted_step(training + Settings{"training.lora_rank=2"});
  CHECK(result.time().value() ==
        nanoseconds(4 * (2 * layer_products + 3.5 * layer_attention + 3 * 2 * 64 * adapters) + 2 * head));
  CHECK(result.floor <= result.time());
}

TEST_CASE("groups stay inside a rack of 72") {
  const auto domain = [](const Settings& layout) {
    return scenario_with(training +
                         Settings{"cluster.preset=gb200-nvl72", "cluster.nodes=72", "workload.batch=576",
                                  "model.experts=32", "model.active_experts=2", "model.expert_ffn=16"} +
                         layout)
        .intranode_in_force()
        .domain;
  };
  CHECK(domain({"parallel.dp=288", "parallel.ep=32"}) == 64);
  CHECK(domain({"parallel.dp=288", "parallel.ep=8"}) == 72);
  CHECK(domain({"parallel.dp=64", "parallel.ep=32"}) == 72);
}

TEST_CASE("impossible steps are refused with what would work") {
  const std::vector<std::pair<Settings, std::string>> refusals{
      {{"workload.kind=training"}, "needs model.layers"},
      {toy + Settings{"workload.kind=diffusion"}, "needs workload.steps"},
      {training + Settings{"workload.batch=6", "training.micro_batch=4"}, "may be 1, 2, 3 or 6"},
      {training + Settings{"parallel.pp=5"}, "at most 4"},
      {training + Settings{"parallel.cfg=2"}, "guidance"},
      {training + Settings{"parallel.ep=2", "ring.degree=2"}, "no experts"},
      {training + Settings{"model.preset=gpt-oss-120b", "parallel.ep=4", "ring.degree=2"}, "parallel.ep may be 1 or 2"},
      {training + Settings{"model.preset=nemotron-h-56b", "ring.degree=3"}, "Mamba layers split their heads"},
      {training + Settings{"model.preset=qwen3-next-80b-a3b", "software.preset=prime-rl", "ring.degree=2"},
       "ulysses.degree"},
      {training +
           Settings{"model.preset=gpt-oss-120b", "software.preset=megatron", "ring.degree=2", "workload.seq_len=1k"},
       "sliding window"},
      {training + Settings{"workload.cached_tokens=8"}, "no KV cache"},
      {training + Settings{"cluster.preset=dgx-a100", "workload.linear_dtype=fp8"}, "no FP8"},
      {training + Settings{"model.pattern=WA"}, "need model.window"},
      {training + Settings{"model.pattern=CA"}, "need model.chunk"},
      {training + Settings{"model.pattern=3Q"}, "letters of"},
      {{"model.preset=flux.1-dev", "workload.kind=decode"}, "diffusion"},
  };
  for (const auto& refusal : refusals) {
    const std::string message = refusal_of(refusal.first);
    CHECK_MESSAGE(message.find(refusal.second) != std::string::npos, refusal.second, ": ", message);
  }
}

}  // namespace seqplan::test::toy_step
