// The host's costs, compilation and SageAttention.
#include <doctest/doctest.h>

#include <algorithm>

#include "sim/predict.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

// One pass through 4 layers of a small video model.
Settings small_denoiser(const Settings& more) {
  return Settings{
             "workload.kind=diffusion", "workload.stages=denoiser", "workload.steps=1", "workload.guidance=false",
             "workload.text_tokens=8",  "workload.dtype=bf16",      "model.pattern=X",  "model.layers=4",
             "model.hidden=32",         "model.kv_heads=4",         "model.ffn=128",    "software.layer_kernels=10"} +
         more;
}

Prediction hosted(const Settings& more) { return predict(scenario_with(small_denoiser(more)), Engine::analytical); }

double hosted_seconds(const Settings& more) { return hosted(more).time().value(); }

Settings wan_denoiser_job(const Settings& more) {
  return Settings{"workload.kind=diffusion", "workload.stages=denoiser", "workload.steps=1",
                  "workload.guidance=false", "workload.seq_len=64k",     "workload.text_tokens=512",
                  "workload.dtype=bf16",     "model.pattern=X",          "model.layers=1",
                  "model.hidden=5120",       "model.ffn=13824",          "model.heads=40",
                  "model.kv_heads=40",       "model.head_dim=128"} +
         more;
}

TEST_CASE("the host pays for each launch, collective and FSDP gather") {
  // 7 GEMMs, 10 small kernels and two attention kernels.
  CHECK(hosted_seconds({"software.host_cost=1 s"}) == about(4 * 19));
  // Q, K, V and O.
  CHECK(hosted_seconds({"software.host_cost=0", "software.collective_cost=1 s", "ulysses.degree=2"}) == about(4 * 4));
  CHECK(hosted_seconds({"software.host_cost=0", "software.collective_cost=1 s", "ulysses.degree=2",
                        "ulysses.merge_qkv=true"}) == about(4 * 2));
  const Settings gathers{"software.host_cost=0", "software.gather_cost=1 s"};
  CHECK(hosted_seconds(gathers + Settings{"ring.degree=4", "ring.exchange=all-gather"}) == about(4 * 2));
  CHECK(hosted_seconds(gathers + Settings{"ulysses.degree=4"}) < 0.01);
  const Settings hooks{"software.host_cost=0", "software.hook_cost=1 s", "ulysses.degree=2"};
  CHECK(hosted_seconds(hooks + Settings{"parallel.zero=3"}) == about(4, 1e-3));
  CHECK(hosted_seconds(hooks) < 0.01);
  CHECK(hosted_seconds(
            hooks + Settings{"parallel.zero=3", "software.collective_cost=1 s", "software.cuda_graphs=true"}) < 0.01);
}

TEST_CASE("an interpreter of the schedule is paid for inside attention alone") {
  const Settings interpreted{"software.host_cost=0", "software.schedule_cost=1 s"};
  CHECK(hosted_seconds(interpreted) == about(4));
  CHECK(hosted_seconds(interpreted + Settings{"software.cuda_graphs=true"}) < 0.01);
}

TEST_CASE("a slower CPU stretches the calls of a whole step") {
  CHECK(hosted_seconds({"software.host_cost=1 s", "cluster.host_speed=0.5"}) == about(2 * 4 * 19));
}

TEST_CASE("the GPU waits for each expert's launches, and four times as long if they quantise") {
  const auto seconds = [](const std::string& dtype) {
    const Settings job{"workload.kind=training",
                       "workload.dtype=bf16",
                       "workload.seq_len=4k",
                       "model.layers=1",
                       "model.hidden=32",
                       "model.ffn=128",
                       "model.vocab=256",
                       "model.experts=4",
                       "model.active_experts=2",
                       "model.expert_ffn=64",
                       "gpu.peak_fp8=1000 TFLOP/s",
                       "software.expert_launch_cost=1 s",
                       "workload.linear_dtype=" + dtype};
    return predict(scenario_with(job), Engine::analytical).time().value();
  };
  // Each of 4 experts has two GEMMs forward, and four backward.
  CHECK(seconds("bf16") == about(4 * 6, 1e-2));
  CHECK(seconds("fp8") == about(4 * 6 * 4, 1e-2));
}

TEST_CASE("the host is the bound as soon as it sets the pace, though the GPU is mostly busy") {
  const double device = hosted_seconds({"software.host_cost=0"});
  const auto with_host_at = [&](double share) {
    return hosted({"software.host_cost=" + std::to_string(share * device / (4 * 19) * 1e6) + " us"});
  };
  CHECK(with_host_at(0.9).bound() == Resource::compute);
  CHECK(with_host_at(1.25).bound() == Resource::host);
  CHECK(with_host_at(1.25).share_of(Resource::host) == about(0.2, 1e-3));
}

TEST_CASE("software.compile moves a framework's defaults, and never what the user gave") {
  const auto software = [](const Settings& more) { return scenario_with(wan_denoiser_job(more)).software; };
  const Settings compiled{"software.preset=diffusers", "software.compile=true"};
  CHECK_FALSE(software({"software.preset=diffusers"}).compile);
  CHECK(software(compiled).video_elementwise_bytes == software({}).video_elementwise_bytes);
  CHECK(software(compiled).layer_kernels == software({}).layer_kernels);
  CHECK(software(compiled).merge_kernels == 1);
  CHECK(software(compiled).collective_cost < software({"software.preset=diffusers"}).collective_cost);
  CHECK(software(compiled + Settings{"software.layer_kernels=99"}).layer_kernels == 99);

  const auto trainer = [](const Settings& more) {
    return scenario_with(Settings{"workload.kind=training", "workload.dtype=bf16", "model.layers=2", "model.hidden=32",
                                  "model.ffn=128", "model.vocab=256"} +
                         more)
        .software;
  };
  CHECK(trainer({"software.preset=torchtitan"}).compile);
  CHECK(trainer({"software.preset=torchtitan", "software.compile=false"}).elementwise_bytes ==
        trainer({"software.preset=deepspeed"}).elementwise_bytes);
  CHECK(trainer({"software.preset=deepspeed", "software.compile=true"}).elementwise_bytes ==
        trainer({"software.preset=torchtitan"}).elementwise_bytes);
}

TEST_CASE("SageAttention divides FlashAttention 2's time, and adds its quantising") {
  const auto seconds = [](const std::string& kernel) {
    const Settings job{"workload.pass=forward", "model.kv_heads=32", "gpu.memory_bandwidth=2000 GB/s",
                       "software.kernel=" + kernel};
    return predict(scenario_with(llama_64k() + job), Engine::analytical).time().value();
  };
  // Q, K, V and O, of 64k x 32 x 128 values in 16 bits.
  const double one_pass = 4 * 65536.0 * 4096 * 2 / 2e12;
  CHECK(seconds("sage") == about(seconds("fa2") / 2.61 + 15e-6 + 1.5 * one_pass, 1e-3));
}

TEST_CASE("SageAttention is called lossy, and a guess where it has no timing, and stays above the floor") {
  const auto says = [](const std::string& cluster, const std::string& part) {
    const Prediction result = predict(
        scenario_with(wan_denoiser_job({"software.kernel=sage", "cluster.preset=" + cluster})), Engine::analytical);
    CHECK(result.floor < result.time());
    return std::ranges::any_of(result.notes, [&](const Note& note) { return note.text == Mentions{part}; });
  };
  CHECK(says("pcie-4090", "SageAttention is lossy"));
  CHECK_FALSE(says("dgx-h100", "SageAttention has no timings"));
  CHECK(says("pcie-rtx-pro-6000", "SageAttention has no timings"));
  CHECK(refusal_of({"software.kernel=sage"}) == Mentions{"no backward pass"});
  CHECK(refusal_of({"gpu.kernel=sage"}) == Mentions{"gpu.kernel"});
}

}  // namespace
}  // namespace seqplan::test
