// A preset by its Hugging Face name, or by the start of its name.
#include <filesystem>

#include "model/base/text.hpp"
#include "model/scenario/hub_models.hpp"
#include "model/scenario/load.hpp"
#include "model/scenario/presets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

Scenario with_model(const std::string& name, const std::string& file = "job.toml") {
  // Sparse attention is priced only in a whole step.
  const std::string kind = lower_case(name).find("v3.2") == std::string::npos ? "attention" : "prefill";
  return parse_scenario("workload.seq_len = 64\ncluster.preset = 'dgx-h100'\nmodel.preset = " + to_toml_string(name),
                        file, {"workload.kind=" + kind}, LayoutIs::fixed);
}

TEST_CASE("each preset answers to its own repository's name") {
  for (const std::string& name : preset_names(PresetKind::model)) {
    const std::string repository = with_model(name).model.repository;
    CHECK(with_model(repository).model.preset == name);
    CHECK(with_model(repository).model.repository == repository);
  }
}

TEST_CASE("a variant of the same shape keeps its own repository, which a launch loads") {
  for (const HubModel& model : hub_models()) {
    const Scenario scenario = with_model(std::string(model.repository));
    CHECK(scenario.model.preset == model.preset);
    if (!scenario.model.is_denoiser()) CHECK(scenario.model.repository == model.repository);
  }
  CHECK(with_model("llama-3.1-70b-instruct").model.repository == "meta-llama/Llama-3.1-70B-Instruct");
  CHECK(with_model("unsloth/Llama-3.1-8B").model.repository == "unsloth/Llama-3.1-8B");
  CHECK(with_model("Qwen/Qwen3-235B").model.repository == "Qwen/Qwen3-235B-A22B");
  CHECK(with_model("Wan-AI/Wan2.1-T2V-14B").model.repository == "Wan-AI/Wan2.1-T2V-14B-Diffusers");
  CHECK(with_model("Qwen/Qwen3-30B-A3B-Instruct-2507").model.context_length == 262'144);
}

TEST_CASE("a start that only one name has is taken, with a caveat") {
  CHECK(with_model("flux").model.preset == "flux.1-dev");
  CHECK(with_model("llama-3.1-4").model.preset == "llama-3.1-405b");
  CHECK(with_model("nemo").notes.at(0).severity == Severity::caveat);
  CHECK(scenario_with({"cluster.preset=dgx-a"}).cluster.preset == "dgx-a100");
  CHECK(scenario_with({"gpu.preset=h100-s"}).gpu.preset == "h100-sxm");
  CHECK(scenario_with({"software.preset=yun"}).software.preset == "yunchang");
}

TEST_CASE("a start that several names have lists them, and another product's name is no start") {
  CHECK(refusal_of({"model.preset=qwen3-3"}) == Mentions{"could be qwen3-30b-a3b or qwen3-32b"});
  CHECK(refusal_of({"software.preset=mega"}) == Mentions{"could be megatron or megatron-bridge"});
  for (const std::string setting :
       {"cluster.preset=dgx-h20", "gpu.preset=L4", "model.preset=zai-org/GLM-4.5", "model.preset=Qwen/Qwen3-32B-FP8",
        "model.preset=deepseek-ai/DeepSeek-R1-Distill-Llama-70B"}) {
    INFO(setting);
    CHECK(refusal_of({setting}) == Mentions{setting.starts_with("model") ? "set model.config" : "there is no"});
  }
}

TEST_CASE("a preset does not stand in for a folder") {
  const ScratchFolder folder;
  std::filesystem::create_directories(folder.path("tuned/llama-3.1-8b"));
  std::filesystem::create_directories(folder.path("llama-3.1-8b"));
  const auto refusal = [&](const std::string& name) {
    return refusal_by([&] { with_model(name, folder.path("job.toml")); });
  };
  CHECK(refusal("tuned/llama-3.1-8b") == Mentions{"give the path as model.config"});
  CHECK(refusal("/checkpoints/llama-3.1-8b") == Mentions{"is a path"});
  CHECK(refusal("llama-3.1-8b") == "accepted");
}

}  // namespace
}  // namespace seqplan::test
