#include "model/scenario/model_config.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "model/base/error.hpp"
#include "model/base/text.hpp"
#include "model/base/text_limits.hpp"
#include "model/scenario/keys.hpp"
#include "model/scenario/readers.hpp"

namespace seqplan {
namespace {

using Json = nlohmann::json;
using Names = std::initializer_list<std::string_view>;

// Those whose every shape follows from the fields that are read here.
constexpr std::array<std::string_view, 23> known_decoders{
    "deepseek_v2", "deepseek_v3", "gemma",   "gemma2",  "gemma3",     "gemma4",    "glm4",       "glm4_moe",
    "gpt_oss",     "kimi_k2",     "llama",   "mistral", "mixtral",    "olmo2",     "phi3",       "nemotron_h",
    "qwen2",       "qwen2_moe",   "qwen3_5", "qwen3",   "qwen3_next", "qwen3_moe", "qwen3_5_moe"};

// Parts of the names of fields that change no shape.
constexpr std::array<std::string_view, 15> harmless{
    "token",    "rope", "dropout", "eps",      "initializer",   "version",     "cache", "dtype",
    "position", "bias", "name",    "auto_map", "architectures", "pretraining", "_act"};

// Parts of the names of those that may, even in a known architecture, and the ones among them that do not.
constexpr std::array<std::string_view, 8> shaping{"_size",   "_dim",  "_heads", "_layers",
                                                  "experts", "_rank", "latent", "index"};
constexpr std::array<std::string_view, 9> shapeless{
    "nextn", "mtp", "chunk", "conv", "ep_size", "window", "per_layer_input", "kv_shared", "only_layers"};

template <class Parts>
bool has_any(const Parts& parts, const std::string& name) {
  return std::ranges::any_of(parts, [&](std::string_view part) { return name.find(part) != std::string::npos; });
}

bool is_known(const std::string& type) { return std::ranges::find(known_decoders, type) != known_decoders.end(); }

// Python writes Infinity and NaN, which JSON does not have.
std::string without_non_finite(std::string_view text) {
  std::string result(text);
  for (const std::string_view word : {"-Infinity", "Infinity", "NaN"}) {
    for (std::size_t at = result.find(word); at != std::string::npos; at = result.find(word, at + 1)) {
      const std::size_t before = at == 0 ? std::string::npos : result.find_last_not_of(" \t\r\n", at - 1);
      if (before != std::string::npos && std::string_view(":,[").find(result[before]) != std::string_view::npos) {
        result.replace(at, word.size(), fmt::format("{:{}}", "0", word.size()));
      }
    }
  }
  return result;
}

class ConfigReader {
 public:
  ConfigReader(const Json& root, std::string file_name)
      : root_(root),
        fields_(root.contains("text_config") && root["text_config"].is_object() ? root["text_config"] : root),
        file_name_(std::move(file_name)) {}

  ModelConfig read() && {
    const std::string denoiser = word({"_class_name"});
    if (denoiser == "WanModel" || denoiser == "WanTransformer3DModel") {
      read_wan();
    } else if (denoiser == "FluxTransformer2DModel") {
      read_flux();
    } else if (!denoiser.empty()) {
      refuse(fmt::format("{} is not known; of diffusion transformers, Wan and FLUX are", excerpt(denoiser)));
    } else {
      read_decoder();
    }
    return std::move(config_);
  }

 private:
  [[noreturn]] void refuse(std::string_view cause) const {
    throw InputError(fmt::format("{}: {}. Another model can be described by the keys of [model]", file_name_, cause));
  }

  // The first of `names` that is there and not null.
  const Json* field(Names names) {
    read_.insert(names.begin(), names.end());
    for (const std::string_view name : names) {
      const auto found = fields_.find(name);
      if (found == fields_.end() || found->is_null()) continue;
      last_ = name;
      return &*found;
    }
    return nullptr;
  }

  [[noreturn]] void refuse_field(const Json& value, std::string_view expected) const {
    const std::string shown = value.is_primitive() ? value.dump() : fmt::format("an {}", value.type_name());
    throw InputError(fmt::format("{}: {}: expected {}, not {}", file_name_, last_, expected, excerpt(shown)));
  }

  Count number(Names names, Count fallback = 0) {
    const Json* value = field(names);
    if (value == nullptr) return fallback;
    try {
      if (value->is_structured()) throw BadValue("");
      return readers::whole(0, 1 << 30).read({value->is_string() ? value->get<std::string>() : value->dump()});
    } catch (const BadValue&) {
      refuse_field(*value, "a whole number");
    }
  }

  Count required(Names names) {
    const Count value = number(names);
    if (value == 0) refuse(fmt::format("it gives no {}", *names.begin()));
    return value;
  }

  bool flag(Names names, bool fallback = false) {
    const Json* value = field(names);
    if (value != nullptr && !value->is_boolean()) refuse_field(*value, "true or false");
    return value != nullptr ? value->get<bool>() : fallback;
  }

  std::string word(Names names) {
    const Json* value = field(names);
    if (value != nullptr && !value->is_string()) refuse_field(*value, "text");
    return value != nullptr ? value->get<std::string>() : "";
  }

  void set(std::string_view key, const Value& value) {
    try {
      Scenario scratch;
      key_named(key)->assign(scratch, value);
    } catch (const BadValue& bad) {
      throw InputError(fmt::format("{}: as {}: {}", file_name_, key, bad.what()));
    }
    config_.entries.push_back({std::string(key), value, file_name_});
  }

  void set_unless_zero(std::string_view key, Count value) {
    if (value != 0) set(key, {value});
  }

  void set_denoiser(std::string_view name, const std::string& pattern, Count heads, Count head_dim, bool guidance) {
    set("model.name", {std::string(name)});
    set("model.pattern", {pattern});
    set("model.heads", {heads});
    set("model.head_dim", {head_dim});
    set("model.hidden", {heads * head_dim});
    set("model.gated_ffn", {false});
    set("model.pixels_per_token", {Count{16}});  // both VAEs shrink a side 8 times, and a token is 2 x 2 of that
    set("workload.text_tokens", {number({"text_len"}, 512)});
    set("workload.guidance", {guidance});
    set("workload.steps", {Count{50}});
    set("mask.causal", {false});
  }

  void read_wan() {
    const Count heads = required({"num_attention_heads", "num_heads"});
    const Count head_dim = field({"dim"}) != nullptr ? required({"dim"}) / heads : required({"attention_head_dim"});
    set_denoiser("Wan", "X", heads, head_dim, true);
    set("model.layers", {required({"num_layers"})});
    set("model.ffn", {required({"ffn_dim"})});
    set("model.frames_per_token", {Count{4}});
    // The TI2V model's VAE has 48 channels and shrinks a side 16 times.
    if (number({"out_channels", "out_dim"}) == 48) set("model.pixels_per_token", {Count{32}});
  }

  void read_flux() {
    const Count heads = required({"num_attention_heads"});
    const Count head_dim = required({"attention_head_dim"});
    const Count two_streams = required({"num_layers"});
    const Count one_stream = required({"num_single_layers"});
    set_denoiser("FLUX", fmt::format("{}J{}S", two_streams, one_stream), heads, head_dim, false);
    set("model.layers", {two_streams + one_stream});
    set("model.ffn", {4 * heads * head_dim});
    set("model.frames_per_token", {Count{0}});
  }

  void read_decoder() {
    std::string type = word({"model_type"});
    if (type.ends_with("_text")) type.resize(type.size() - 5);
    if (flag({"is_encoder_decoder"})) refuse("it describes an encoder-decoder, which is not modelled");
    const Count hidden = required({"hidden_size"});
    const Count layers = required({"num_hidden_layers"});
    set("model.name", {type});
    set("model.hidden", {hidden});
    set("model.layers", {layers});
    // Gemma 3's configs leave out whatever has its default.
    set_unless_zero("model.vocab", number({"vocab_size"}, type == "gemma3" ? 262'208 : 0));
    const bool ties = root_.value("tie_word_embeddings", Json(type.starts_with("gemma"))) == Json(true);
    set("model.tied_embeddings", {flag({"tie_word_embeddings"}, ties)});
    const std::string activation = lower_case(word({"mlp_hidden_act", "hidden_act", "hidden_activation"}));
    const bool gated = is_known(type) ? type != "nemotron_h"
                                      : activation == "silu" || activation == "swish" || activation.ends_with("glu") ||
                                            activation.empty();
    set("model.gated_ffn", {gated});
    read_attention(type, hidden);
    read_experts();
    read_states();
    set("model.pattern", {pattern(type, layers)});
    add_notes(type, gated);
  }

  void read_attention(const std::string& type, Count hidden) {
    const bool is_gemma_3 = type == "gemma3";
    const Count heads =
        is_gemma_3 ? std::max<Count>(1, number({"num_attention_heads"}, 8)) : required({"num_attention_heads"});
    const Count usual_kv_heads = is_gemma_3 ? 4 : heads;
    const Count kv_heads = number({"num_key_value_heads"}, flag({"multi_query"}) ? 1 : usual_kv_heads);
    const Count head_dim = number({"head_dim", "attention_head_dim"}, type.starts_with("gemma") ? 256 : hidden / heads);
    set("model.heads", {heads});
    set("model.gated_attention", {flag({"attn_output_gate"}, type == "qwen3_next")});
    if (const Count kv_rank = number({"kv_lora_rank"}); kv_rank > 0) {
      set("model.kv_rank", {kv_rank});
      set_unless_zero("model.q_rank", number({"q_lora_rank"}));
      set("model.rope_dim", {number({"qk_rope_head_dim"})});
      set("model.head_dim", {required({"qk_nope_head_dim"}) + number({"qk_rope_head_dim"})});
      set("model.v_head_dim", {required({"v_head_dim"})});
      return;
    }
    // Where the two kinds of layer differ, the plain names are the window layers'.
    const Count global_kv_heads = number({"num_global_key_value_heads"}, kv_heads);
    const Count global_head_dim = number({"global_head_dim"}, head_dim);
    set("model.kv_heads", {global_kv_heads});
    set("model.head_dim", {global_head_dim});
    set_unless_zero("model.v_head_dim", number({"v_head_dim"}));
    if (global_kv_heads != kv_heads) set("model.window_kv_heads", {kv_heads});
    if (global_head_dim != head_dim) set("model.window_head_dim", {head_dim});
  }

  void read_experts() {
    const Count ffn = number({"intermediate_size_mlp", "intermediate_size"});
    const Count experts = number({"n_routed_experts", "num_local_experts", "num_experts"});
    set_unless_zero("model.ffn", experts > 1 ? ffn : required({"intermediate_size"}));
    if (experts <= 1) return;
    if (number({"moe_latent_size"}) > 0)
      refuse("its experts work in a latent space (moe_latent_size), which is not modelled");
    const Count width = required({"moe_intermediate_size", "intermediate_size"});
    set("model.experts", {experts});
    set("model.active_experts", {required({"num_experts_per_tok", "experts_per_token", "top_k_experts"})});
    set("model.expert_ffn", {width});
    // Gemma 4 runs its dense layer beside the experts, as a shared one.
    const Count shared = flag({"enable_moe_block"}) ? ffn : width * number({"n_shared_experts", "num_shared_experts"});
    set("model.shared_ffn",
        {number({"shared_expert_intermediate_size", "moe_shared_expert_intermediate_size"}, shared)});
    set("model.dense_layers", {number({"first_k_dense_replace"})});
    set_unless_zero("model.expert_interval",
                    number({"decoder_sparse_step", "moe_layer_freq", "interleave_moe_layer_step"}));
    if (const Json* dense = field({"mlp_only_layers"}); dense != nullptr && !dense->empty()) {
      config_.notes.emplace_back("The config's mlp_only_layers is ignored, so those layers have experts too.");
    }
  }

  void read_states() {
    set_unless_zero("model.state_heads", number({"linear_num_value_heads", "mamba_num_heads"}));
    set_unless_zero("model.state_groups", number({"linear_num_key_heads", "n_groups"}));
    set_unless_zero("model.state_size", number({"linear_key_head_dim", "ssm_state_size"}));
    set_unless_zero("model.state_head_dim", number({"linear_value_head_dim", "mamba_head_dim"}));
  }

  [[nodiscard]] std::string letters_of(const Json& types, Count layers) const {
    if (!types.is_array() || std::ssize(types) < layers) refuse_field(types, "a list with an entry for each layer");
    const std::map<Json, char> letters{{"full_attention", 'A'}, {"sliding_attention", 'W'}, {"linear_attention", 'L'}};
    std::string pattern;
    for (const Json& type : types) {
      if (!type.is_string() || !letters.contains(type)) {
        refuse_field(type, "full_attention, sliding_attention or linear_attention");
      }
      pattern += letters.at(type);
    }
    return pattern;
  }

  std::string pattern(const std::string& type, Count layers) {
    const Count window = flag({"use_sliding_window"}, true) ? number({"sliding_window"}) : 0;
    set_unless_zero("model.window", window);
    if (const Json* types = field({"layer_types"})) return letters_of(*types, layers);
    if (std::string own = word({"hybrid_override_pattern"}); !own.empty()) return own;
    const auto every = [](Count period, char others) {
      return period > 1 ? fmt::format("{}{}A", period - 1, others) : "A";
    };
    if (field({"linear_num_value_heads"}) != nullptr) return every(number({"full_attention_interval"}, 4), 'L');
    if (window == 0) return "A";
    if (type.starts_with("gemma")) return every(number({"sliding_window_pattern"}, type == "gemma2" ? 2 : 6), 'W');
    const Count full_layers = number({"max_window_layers"});
    if (full_layers >= layers) return "A";
    return full_layers > 0 ? fmt::format("{}A{}W", full_layers, layers - full_layers) : "W";
  }

  void add_notes(const std::string& type, bool gated) {
    if (&fields_ != &root_) config_.notes.emplace_back("Only the config's text model is counted.");
    if (root_.contains("quantization_config")) {
      config_.notes.emplace_back(
          "The config's quantization is ignored; workload.linear_dtype sets the weights' dtype.");
    }
    if (number({"hidden_size_per_layer_input"}) > 0 || number({"num_kv_shared_layers"}) > 0) {
      config_.notes.emplace_back("The config's per-layer embeddings and shared KV are ignored.");
    }
    std::vector<std::string> ignored;
    for (const auto& [name, value] : fields_.items()) {
      const bool may_matter = !is_known(type) || (has_any(shaping, name) && !has_any(shapeless, name));
      if (!read_.contains(name) && !value.is_null() && !has_any(harmless, name) && may_matter)
        ignored.push_back(excerpt(name));
    }
    constexpr Count most_named = 60;
    if (const Count more = std::ssize(ignored) - most_named; more > 0) {
      ignored.resize(most_named);
      ignored.push_back(with_commas(more) + " more");
    }
    if (is_known(type)) {
      if (!ignored.empty())
        config_.notes.push_back(
            fmt::format("The config has fields that may change the model's shape, and that are ignored: {}.",
                        listed(ignored, "and")));
      return;
    }
    config_.notes.push_back(
        fmt::format("The architecture \"{}\" is not known, so it is read as a plain decoder with {} feed-forward "
                    "layer. Ignored: {}.",
                    type, gated ? "a gated" : "an ungated", ignored.empty() ? "no field" : listed(ignored, "and")));
  }

  const Json& root_;
  const Json& fields_;
  std::string file_name_;
  std::set<std::string_view> read_;
  std::string_view last_;  // the field that was found last
  ModelConfig config_;
};

}  // namespace

ModelConfig parse_model_config(std::string_view text, const std::string& file_name) {
  constexpr Count largest_mib = 16;
  constexpr Count most_values = 1'000'000;
  check_size(text, largest_mib, file_name);
  check_json_outline(text, most_values, file_name);
  Json root;
  try {
    root = Json::parse(without_non_finite(text), nullptr, true, true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();
    throw InputError(fmt::format("{}: not valid JSON: {:.200}", file_name, message.substr(message.find(' ') + 1)));
  }
  if (!root.is_object()) throw InputError(fmt::format("{}: expected a JSON object, as in a config.json", file_name));
  return ConfigReader(root, file_name).read();
}

}  // namespace seqplan
