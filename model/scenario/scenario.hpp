// A scenario with every preset and default applied. Members are named after their keys, which keys.cpp describes.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "model/hardware/cluster.hpp"
#include "model/workload/attention.hpp"

namespace seqplan {

struct ModelShape {
  std::string preset;
  std::string name;
  int heads = 1;
  int kv_heads = 1;
  int head_dim = 1;
  int v_head_dim = 1;
  int layers = 0;
  int hidden = 0;
  int ffn = 0;
  int vocab = 0;
  bool tied_embeddings = false;
};

struct Workload {
  std::string kind;
  Passes pass = Passes::both;
  Count seq_len = 1;
  Count cached_tokens = 0;
  Count text_tokens = 0;
  int batch = 1;
  Dtype dtype = Dtype::bf16;
};

struct MaskRules {
  bool causal = true;
  std::optional<Count> window;
  std::vector<Count> documents;
  std::optional<Count> document_length;
  BlockTable blocks;
  std::string pattern;
};

// A stack's rules and flags apply to a layout that has all the features in `when`; see features.hpp.
struct SoftwareRule {
  std::vector<std::string> when;
  std::string text;
};

enum class MergeStyle : std::uint8_t { each_step, deferred };
enum class GradientRoute : std::uint8_t { shortest, full_circle, reverse };

struct Software {
  std::string preset;
  std::optional<std::string> kernel;
  bool ideal = false;
  Seconds host_cost;
  Seconds message_cost;
  bool cuda_graphs = false;
  Bytes runtime_memory;
  MergeStyle merge = MergeStyle::each_step;
  int merge_kernels = 1;
  double merge_traffic = 1;
  GradientRoute gradient_route = GradientRoute::shortest;
  bool drops_hops = true;
  bool keeps_kv = false;
  bool gathers_then_loops = false;
  bool ungrouped_pairs = false;
  std::vector<SoftwareRule> refusals;
  std::vector<SoftwareRule> flags;
};

enum class Placement : std::uint8_t { ulysses_first, ring_first };

struct Parallel {
  int tp = 1;
  int dp = 1;
  Placement placement = Placement::ulysses_first;
};

enum class UlyssesExchange : std::uint8_t { all_to_all, round_robin };
enum class UnevenHeads : std::uint8_t { refuse, pad };

struct UlyssesOptions {
  int degree = 1;
  int chunks = 1;
  bool merge_qkv = false;
  UlyssesExchange exchange = UlyssesExchange::all_to_all;
  std::optional<Dtype> wire_dtype;  // the workload's when absent
  UnevenHeads uneven_heads = UnevenHeads::refuse;
};

enum class RingLayout : std::uint8_t { zigzag, contiguous, striped };
enum class RingExchange : std::uint8_t { p2p, all_gather, pass_q };

struct RingOptions {
  int degree = 1;
  RingLayout layout = RingLayout::zigzag;
  RingExchange exchange = RingExchange::p2p;
  std::optional<int> inner;
  std::optional<int> heads_per_gather;
  std::optional<Dtype> grad_dtype;  // the workload's when absent
};

struct Scenario {
  ModelShape model;
  Workload workload;
  MaskRules mask;
  Cluster cluster;
  Gpu gpu;
  Intranode intranode;
  Internode internode;
  Software software;
  Parallel parallel;
  UlyssesOptions ulysses;
  RingOptions ring;

  std::string file;
  // The keys that the file or --set gave a value other than "auto", each with where it was given.
  std::map<std::string, std::string, std::less<>> given;
  // Sentences for the reader, about what may surprise in the way the layers combined.
  std::vector<std::string> notes;

  [[nodiscard]] Count cp() const { return Count{ulysses.degree} * ring.degree; }
  [[nodiscard]] Count gpus_used() const { return cp() * parallel.tp * parallel.dp; }
  [[nodiscard]] Count padded_seq_len() const;

  // Of one tensor-parallel rank, which has a copy of a KV head where there are too few to split.
  [[nodiscard]] int local_heads() const { return std::max(1, model.heads / parallel.tp); }
  [[nodiscard]] int local_kv_heads() const { return std::max(1, model.kv_heads / parallel.tp); }

  [[nodiscard]] bool is_causal() const;
  [[nodiscard]] Attention attention() const;

  // The options in force: a table of degree 1 has its defaults, whatever its other keys say.
  [[nodiscard]] UlyssesOptions ulysses_in_force() const { return ulysses.degree > 1 ? ulysses : UlyssesOptions{}; }
  [[nodiscard]] RingOptions ring_in_force() const;
};

}  // namespace seqplan
