// The framework that runs a job, with its settings and costs. Members are named after their keys.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "model/base/units.hpp"
#include "model/framework/framework.hpp"
#include "model/workload/dtype.hpp"

namespace seqplan {

struct Scenario;

enum class MergeStyle : std::uint8_t { each_step, deferred };
enum class GradientRoute : std::uint8_t { shortest, full_circle, reverse };

// Where a framework pads and cuts each packed document by itself: nowhere, in a p2p ring, or under all of its
// context parallelism, Ulysses too.
enum class DocumentCuts : std::uint8_t { never, p2p, always };

enum class LinearExchange : std::uint8_t { states, heads };

// What the tensor-parallel ranks split by query in the prefill of sparse attention. Else each repeats the indexer.
enum class SparseSplit : std::uint8_t { none, indexer, attention };

// What selective recomputation repeats.
enum class Selective : std::uint8_t { norms_and_mlp, mlp, elementwise };

enum class Dispatcher : std::uint8_t { all_to_all, deepep, hybridep, all_gather };

// How a framework packs a dataset's documents as they arrive. docs/datasets.md describes each.
enum class Packing : std::uint8_t { in_order, dynamic_batches, concatenated, next_fit, first_fit, best_fit, worst_fit };

// Where the text encoder is. The two in the middle are whole too, unless the denoiser is sharded.
enum class TextEncoderPlace : std::uint8_t { whole, sharded, host_shards, cpu };

// When inference keeps the weights in fp32, and narrows them for each use.
enum class Fp32Weights : std::uint8_t { never, sharded, always };

struct Software {
  std::string preset;  // the framework's name, also where it came from a file
  std::shared_ptr<const Framework> framework;
  std::shared_ptr<const Scenario> shipped;  // its defaults alone, from which the user may have departed
  bool is_chosen = false;                   // by `plan`, and not by the user
  std::optional<std::string> kernel;
  std::string usual_kernel;  // the framework's on this GPU
  bool ideal = false;
  Seconds host_cost;
  Seconds message_cost;
  Seconds schedule_cost;
  Seconds slice_cost;
  Seconds collective_cost;
  Seconds gather_cost;
  Seconds hook_cost;
  Seconds step_cost;
  double lost_overlap = 0;
  bool cuda_graphs = false;
  bool compile = false;
  Bytes runtime_memory;
  std::string all_reduce;
  Bytes all_reduce_limit;
  MergeStyle merge = MergeStyle::each_step;
  int merge_kernels = 1;
  double merge_traffic = 1;
  GradientRoute gradient_route = GradientRoute::shortest;
  bool drops_hops = true;
  bool keeps_kv = false;
  bool saves_gathered_kv = false;
  bool gathers_then_loops = false;
  bool narrow_reduce_scatter = false;
  DocumentCuts cuts_documents = DocumentCuts::never;
  bool ulysses_reorders = false;
  bool kernel_per_chunk = false;
  double packed_passes = 0;
  int packed_calls = 0;
  bool ungrouped_pairs = false;
  bool runs_tilings = false;
  double elementwise_bytes = 0;
  double video_elementwise_bytes = 0;
  int layer_kernels = 0;
  double logit_bytes = 0;
  std::optional<Dtype> grad_dtype;  // the workload's when absent
  bool fused_layers = true;
  bool overlaps_tp = false;
  bool overlaps_gradients = true;
  bool overlaps_weight_gathers = false;
  bool overlaps_sends = true;
  bool overlaps_experts = false;
  bool overlaps_offloading = true;
  bool quantised_weights = false;
  bool keeps_weight_copies = false;
  bool cpu_optimizer = true;
  Dispatcher dispatcher = Dispatcher::all_to_all;
  Seconds expert_launch_cost;
  bool saves_expert_outputs = true;
  double router_spread = 0;
  std::string serving_kernels = "vllm";
  bool fuses_quantising = false;
  bool splits_text = false;
  SparseSplit sparse_split = SparseSplit::none;
  Count sparse_split_tokens = 0;
  LinearExchange linear_exchange = LinearExchange::states;
  Selective selective = Selective::norms_and_mlp;
  int length_multiple = 0;
  std::optional<Count> context_chunk;  // the whole cache when absent
  bool replicates_cache = false;
  bool repeats_decode = false;
  bool absorbs_prefill = false;
  Packing packing = Packing::in_order;
  bool pads_packs = false;
  bool batch_in_documents = false;
  TextEncoderPlace text_encoder = TextEncoderPlace::whole;
  std::optional<Dtype> vae_dtype;  // the workload's when absent
  Fp32Weights fp32_weights = Fp32Weights::never;
  bool loads_onto_gpus = false;
  double activation_bytes = 0;
  double unsplit_activation_bytes = 0;
};

}  // namespace seqplan
