#include <doctest/doctest.h>

#include "model/base/error.hpp"
#include "model/base/files.hpp"
#include "model/base/text.hpp"
#include "model/scenario/load.hpp"
#include "model/workload/blocks.hpp"
#include "tests/support/files.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

Scenario job_with(const Settings& settings, const std::string& more = "") {
  const std::string text = "workload.kind = 'training'\ncluster.preset = 'dgx-h100'\n" + more;
  return parse_scenario(text, "test.toml", settings, LayoutIs::fixed);
}

Scenario with_config(const std::string& path) { return job_with({"model.config=" + path, "workload.seq_len=64"}); }

const std::string decoder = R"("hidden_size": 64, "num_hidden_layers": 4, "num_attention_heads": 4, "vocab_size": 100,
                               "intermediate_size": 128)";

Scenario from_text(const std::string& json) { return with_config(ScratchFolder().write("config.json", json)); }

std::string refusal_of_text(const std::string& json) {
  try {
    from_text(json);
    return "accepted";
  } catch (const InputError& error) {
    return error.what();
  }
}

bool contains(const std::string& text, std::string_view part) { return text.find(part) != std::string::npos; }

}  // namespace

TEST_CASE("a plain config gives its shape, and a parameter count by hand") {
  const Scenario scenario = from_text(R"({"model_type": "llama", "num_key_value_heads": 2, )" + decoder + "}");
  CHECK(scenario.model.head_dim == 16);
  CHECK(scenario.notes.empty());
  // A layer has Q and O, K and V, three feed-forward matrices and two norms.
  CHECK(parameter_count(scenario.model) == 4 * (2 * 64 * 64 + 2 * 64 * 32 + 3 * 64 * 128 + 2 * 64) + 2 * 6400 + 64);
}

TEST_CASE("a config's windows become a pattern, however it states them") {
  const auto pattern = [](const std::string& fields) {
    return from_text("{" + fields + ", " + decoder + "}").model.pattern;
  };
  CHECK(pattern(R"("model_type": "mistral", "sliding_window": 8)") == "W");
  CHECK(pattern(R"("model_type": "mistral", "sliding_window": null)") == "A");
  CHECK(pattern(R"("model_type": "qwen2", "sliding_window": 8, "use_sliding_window": false)") == "A");
  CHECK(pattern(R"("model_type": "qwen2", "sliding_window": 8, "use_sliding_window": true, "max_window_layers": 1)") ==
        "AWWW");
  CHECK(pattern(R"("model_type": "gemma2", "sliding_window": 8)") == "WA");
  CHECK(pattern(R"("model_type": "gemma3_text", "sliding_window": 8)") == "WWWWWA");
}

TEST_CASE("a nested config is read from its folder, relative to the scenario, under the scenario's own keys") {
  const ScratchFolder folder;
  static_cast<void>(folder.write("config.json", R"({"limit": [0, Infinity], "tie_word_embeddings": true,
      "text_config": {"model_type": "qwen3", )" + decoder +
                                                    "}}"));
  const std::string file = folder.write("job.toml", R"(model = { config = ".", layers = 2 }
      workload = { kind = "prefill", seq_len = 8 }
      cluster.preset = "dgx-h100")");
  const Scenario scenario = load_scenario(file, {}, LayoutIs::fixed);
  CHECK(scenario.model.hidden == 64);
  CHECK(scenario.model.layers == 2);
  CHECK(scenario.model.tied_embeddings);
  CHECK(load_scenario(file, {"model.preset=llama-3.1-8b"}, LayoutIs::fixed).model.hidden == 4096);
}

TEST_CASE("an unknown decoder is read with a note that names what was ignored") {
  const Scenario scenario = from_text(R"({"model_type": "novel", "conv_width": 3, "rope_theta": 1, )" + decoder + "}");
  REQUIRE(scenario.notes.size() == 1);
  CHECK(contains(scenario.notes.front(), "\"novel\" is not known"));
  CHECK(contains(scenario.notes.front(), "Ignored: conv_width."));
}

TEST_CASE("a known architecture keeps its own defaults, and names a shape that it does not read") {
  CHECK(from_text(R"({"model_type": "llama", "hidden_act": "GELU", )" + decoder + "}").model.gated_ffn);
  CHECK(from_text(R"({"model_type": "gemma3_text", )" + decoder + "}").model.head_dim == 256);
  CHECK(contains(from_text(R"({"model_type": "llama", "adapter_rank": 8, )" + decoder + "}").notes.at(0),
                 "adapter_rank"));
}

TEST_CASE("an image model takes no frames") {
  CHECK_THROWS_AS(job_with({"model.preset=flux.1-dev", "workload.resolution=512x512", "workload.frames=81"}),
                  InputError);
}

TEST_CASE("a config that cannot be read is refused with its cause, and with nothing else") {
  const std::vector<std::pair<std::string, std::string>> refusals{
      {"{\n\"hidden_size\": 64,", "line 2"},
      {"[]", "expected a JSON object"},
      {std::string(1000, '['), "nest too deeply"},
      {R"({"n_embd": 768})", "no hidden_size"},
      {R"({"_class_name": "UNet2DModel"})", "UNet2DModel is not known"},
      {R"({"is_encoder_decoder": true})", "encoder-decoder"},
      {R"({"num_experts": 8, "moe_latent_size": 16, )" + decoder + "}", "moe_latent_size"},
      {R"({"head_dim": -1, )" + decoder + "}", "head_dim: expected a whole number, not -1"},
      {R"({"head_dim": 9999, )" + decoder + "}", "model.head_dim"},
      {R"({"layer_types": ["conv", "conv", "conv", "conv"], )" + decoder + "}", "not \"conv\""},
  };
  for (const auto& refusal : refusals) {
    const std::string message = refusal_of_text(refusal.first);
    CHECK_MESSAGE(contains(message, refusal.second), message);
    CHECK_MESSAGE(!contains(message, "\n"), message);
  }
}

TEST_CASE("public configs load within 5% of their published sizes, and agree with the presets") {
  const auto folder = shared_path("data/models");
  if (!folder) return;
  for (const std::string& line : split(read_text_file(*folder / "index.csv"), '\n')) {
    const std::vector<std::string> cells = split(line, ',');
    if (!cells[0].ends_with(".json")) continue;
    const double count = real(parameter_count(with_config(*folder / cells[0]).model));
    if (!cells[1].empty()) CHECK_MESSAGE(std::abs(count / 1e9 / std::stod(cells[1]) - 1) < 0.05, cells[0]);
  }
  for (const std::string name : {"deepseek-v3", "flux.1-dev", "glm-4.5-air", "gpt-oss-120b", "llama-3.1-405b",
                                 "nemotron-h-56b", "qwen3-235b-a22b", "qwen3-32b", "qwen3-next-80b-a3b"}) {
    CHECK_MESSAGE(parameter_count(with_config(*folder / (name + ".json")).model) ==
                      parameter_count(job_with({"model.preset=" + name, "workload.seq_len=64"}).model),
                  name);
  }
}

TEST_CASE("a resolution and frames give a denoiser's tokens") {
  const auto tokens = [](const Settings& settings, const std::string& more = "") {
    return job_with(Settings{"workload.kind=diffusion", "model.preset=wan2.2-a14b"} + settings, more).workload.seq_len;
  };
  CHECK(tokens({"workload.resolution=720p"}) == 80 * 45 * 21);
  CHECK(tokens({"workload.resolution=832*480", "workload.frames=5"}) == 52 * 30 * 2);
  CHECK(tokens({"workload.resolution=1024x1024", "model.preset=flux.1-dev"}) == 4096);
  CHECK(tokens({"workload.seq_len=100"}, "workload.resolution = '720p'") == 100);
  CHECK(tokens({"workload.resolution=720p"}, "workload.seq_len = 100") == 75'600);
  CHECK_THROWS_WITH(tokens({"workload.resolution=720p", "workload.frames=80"}), doctest::Contains("use 77 or 81"));
  CHECK_THROWS_WITH(tokens({"workload.resolution=720p", "workload.seq_len=100"}), doctest::Contains("75,600"));
  CHECK_THROWS_WITH(tokens({"workload.resolution=720p", "model.preset=qwen3-32b"}),
                    doctest::Contains("pixels_per_token"));
}

}  // namespace seqplan::test
