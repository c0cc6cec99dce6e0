#include "model/scenario/features.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>
#include <vector>

#include "model/scenario/facts.hpp"
#include "model/scenario/layer_lists.hpp"

namespace seqplan {
namespace {

using enum Feature::Kind;

bool forms_rings(const Layout& s) {
  return s.ring.degree > 1 || (s.batching.balance == Balance::dynamic_cp && s.parallel.dp > 1);
}
bool exchanges_by(const Layout& s, RingExchange exchange) { return forms_rings(s) && s.ring.exchange == exchange; }
bool deals_by(const Layout& s, RingLayout layout) { return forms_rings(s) && s.ring.layout == layout; }
bool merges_by(const Layout& s, DcpMerge merge) { return s.parallel.dcp > 1 && s.parallel.dcp_merge == merge; }
bool balances_by(const Scenario& s, Balance balance) { return s.data.lengths && s.batching.balance == balance; }
bool is_indexed(const Job& s) { return s.workload.is_step() && s.model.has(Mixer::indexed); }
bool recomputes(const Scenario& s, Recompute what) { return s.workload.trains() && s.training.recompute == what; }
bool has_fp32_gradients(const Scenario& s) { return s.software.grad_dtype.value_or(s.workload.dtype) == Dtype::fp32; }
bool ships_fp32_gradients(const Software& software) { return software.shipped->software.grad_dtype == Dtype::fp32; }

// These keys say how a framework is written, and no setting changes that.
bool changes_fixed_behaviour(const Scenario& s) {
  const auto fixed = [](const Software& of) {
    return std::tie(of.ideal, of.merge, of.gradient_route, of.drops_hops, of.keeps_kv, of.saves_gathered_kv,
                    of.gathers_then_loops, of.narrow_reduce_scatter, of.ungrouped_pairs, of.runs_tilings,
                    of.splits_text, of.sparse_split, of.linear_exchange, of.selective, of.length_multiple,
                    of.saves_expert_outputs, of.overlaps_sends, of.overlaps_offloading, of.cpu_optimizer,
                    of.keeps_weight_copies, of.replicates_cache, of.repeats_decode, of.absorbs_prefill,
                    of.cuts_documents, of.ulysses_reorders, of.kernel_per_chunk, of.packing, of.pads_packs,
                    of.batch_in_documents);
  };
  return s.workload.is_step() && fixed(s.software) != fixed(s.software.shipped->software);
}

bool has_other_dtypes(const Scenario& s) {
  const Dtype dtype = s.workload.dtype;
  const auto is_other = [&](std::optional<Dtype> given) { return given && *given != dtype && !is_quantised(*given); };
  const bool other_ring = s.workload.trains() && s.ring.degree > 1 &&
                          s.ring_grad_dtype(s.ring) != s.ring_grad_dtype(s.software.shipped->ring);
  return s.workload.is_step() && (is_other(s.workload.linear_dtype) || is_other(s.workload.kv_dtype) ||
                                  is_other(s.ulysses_in_force().wire_dtype) || other_ring);
}

// Sharded gradients always leave beside the backward pass, so software.overlaps_gradients matters only for these.
bool has_whole_gradients(const Scenario& s) { return s.workload.trains() && s.parallel.zero < 2; }

bool turns_off_gradient_overlap(const Scenario& s) {
  return has_whole_gradients(s) && !s.software.overlaps_gradients && s.software.shipped->software.overlaps_gradients;
}

// In place of the one that the framework would take.
bool asks_for_kernel(const Scenario& s, std::string_view kernel) {
  return s.workload.is_step() && s.software.kernel == kernel && s.software.usual_kernel != kernel;
}

// Without the option, a schedule would have to be made up, so the job is refused.
std::vector<Feature> cp_options() {
  return {
      {"ulysses", cp_option, "ulysses.degree", [](const Scenario& s) { return s.ulysses.degree > 1; }, "has no Ulysses",
       "set ulysses.degree = 1 and use ring.degree"},
      {"hybrid", cp_option, cp_degrees, [](const Scenario& s) { return s.ulysses.degree > 1 && s.ring.degree > 1; },
       "cannot combine Ulysses with a ring", "set one of the two degrees to 1"},
      {"p2p", cp_option, "ring.exchange", [](const Scenario& s) { return exchanges_by(s, RingExchange::p2p); },
       "has no hop-by-hop ring", R"(set ring.exchange = "all-gather")"},
      {"all-gather", cp_option, "ring.exchange",
       [](const Scenario& s) { return exchanges_by(s, RingExchange::all_gather); }, "has no all-gather",
       R"(set ring.exchange = "p2p")"},
      {"pass-q", cp_option, "ring.exchange", [](const Scenario& s) { return exchanges_by(s, RingExchange::pass_q); },
       "does not pass Q", "use the seqplan preset for that"},
      {"zigzag", cp_option, "ring.layout", [](const Scenario& s) { return deals_by(s, RingLayout::zigzag); },
       "has no zigzag layout", R"(set ring.layout = "contiguous")"},
      {"contiguous", cp_option, "ring.layout", [](const Scenario& s) { return deals_by(s, RingLayout::contiguous); },
       "has no contiguous shards", R"(set ring.layout = "zigzag")"},
      {"striped", cp_option, "ring.layout", [](const Scenario& s) { return deals_by(s, RingLayout::striped); },
       "has no striped layout", "leave ring.layout out"},
      {"ptrr", cp_option, "ring.layout", [](const Scenario& s) { return deals_by(s, RingLayout::ptrr); },
       "does not deal out blocks by their work", "leave ring.layout out"},
      {"per-document", cp_option, "ring.per_document",
       [](const Scenario& s) {
         return s.ring.degree > 1 && (s.has_documents() || s.data.lengths) && s.cuts_documents();
       },
       "does not cut each document by itself", "leave ring.per_document out"},
      {"double-ring", cp_option, "ring.inner",
       [](const Scenario& s) { return exchanges_by(s, RingExchange::p2p) && s.ring_in_force().inner.has_value(); },
       "has no double ring", "leave ring.inner out, or use the internevo preset"},
      {"partial-gathers", cp_option, "ring.heads_per_gather", [](const Scenario& s) { return gathers_in_parts(s); },
       "gathers all KV heads at once", "leave ring.heads_per_gather out"},
      {"ring-first", cp_option, "parallel.placement",
       [](const Scenario& s) {
         return s.ring.degree > 1 && s.ulysses.degree > 1 && s.parallel.placement == Placement::ring_first;
       },
       "keeps Ulysses groups on neighbouring GPUs", R"(set parallel.placement = "ulysses-first")"},
      {"chunks", cp_option, "ulysses.chunks",
       [](const Scenario& s) { return s.ulysses_in_force().chunks > 1 && heads_each(s) > 1; }, "has no head chunks",
       "set ulysses.chunks = 1"},
      {"merged-qkv", cp_option, "ulysses.merge_qkv", [](const Scenario& s) { return s.ulysses_in_force().merge_qkv; },
       "exchanges Q, K and V separately", "set ulysses.merge_qkv = false"},
      {"round-robin", cp_option, "ulysses.exchange",
       [](const Scenario& s) { return s.ulysses_in_force().exchange == UlyssesExchange::round_robin; },
       "has no round-robin exchange", R"(set ulysses.exchange = "all-to-all")"},
      {"fp8-exchange", cp_option, "", [](const Scenario& s) { return s.ulysses_in_force().wire_dtype == Dtype::fp8; },
       "has no FP8 exchange", "leave ulysses.wire_dtype out"},
      {"padded-heads", cp_option, "ulysses.degree", [](const Scenario& s) { return pads_heads(s); },
       "does not pad heads", "choose a ulysses.degree that divides them"},
      {"replicated-kv", cp_option, "ulysses.degree",
       [](const Scenario& s) { return s.local_kv_heads() < s.ulysses.degree; }, "does not replicate KV heads",
       "choose a ulysses.degree that divides them, and a ring for the other ranks"},
      {"cp-cached", cp_option, cp_degrees, [](const Scenario& s) { return s.cp() > 1 && s.workload.cached_tokens > 0; },
       "has no KV cache under context parallelism", "set workload.cached_tokens = 0, or use the seqplan preset"},
      {"cp-text", cp_option, cp_degrees, [](const Scenario& s) { return s.cp() > 1 && s.joined_text_tokens() > 0; },
       "has no replicated text tokens", "count them in workload.seq_len and set workload.text_tokens = 0"},
      {"dcp", cp_option, "parallel.dcp", [](const Scenario& s) { return s.parallel.dcp > 1; },
       "has no decode context parallelism", "set parallel.dcp = 1, or use the vllm preset"},
      {"dcp-reduce-scatter", cp_option, "parallel.dcp_merge",
       [](const Scenario& s) { return merges_by(s, DcpMerge::reduce_scatter); }, "does not merge by a reduce-scatter",
       R"(set parallel.dcp_merge = "all-to-all")"},
      {"dcp-all-to-all", cp_option, "parallel.dcp_merge",
       [](const Scenario& s) { return merges_by(s, DcpMerge::all_to_all); }, "does not merge by an all-to-all",
       R"(set parallel.dcp_merge = "reduce-scatter")"},
      {"blocks", cp_option, "", [](const Scenario& s) { return !s.mask.blocks.empty() || !s.mask.pattern.empty(); },
       "has no block masks", "use the ultraattn or seqplan preset"},
  };
}

// People patch these into their frameworks, so a job that pins one is priced with a note.
std::vector<Feature> other_options() {
  return {
      {"tp", option, "parallel.tp", [](const Scenario& s) { return s.parallel.tp > 1; }, "has no tensor parallelism",
       "set parallel.tp = 1"},
      {"dp", option, "parallel.dp", [](const Scenario& s) { return s.parallel.dp > 1; }, "has no data parallelism",
       "set parallel.dp = 1"},
      {"pp", option, "parallel.pp", [](const Scenario& s) { return s.parallel.pp > 1; }, "has no pipeline parallelism",
       "set parallel.pp = 1"},
      {"ep", option, "parallel.ep", [](const Scenario& s) { return s.workload.is_step() && s.parallel.ep > 1; },
       "has no expert parallelism", "set parallel.ep = 1"},
      {"cfg", option, "parallel.cfg", [](const Scenario& s) { return s.parallel.cfg > 1; }, "has no CFG parallelism",
       "set parallel.cfg = 1"},
      {"offload", option, "parallel.offload",
       [](const Scenario& s) { return s.workload.is_step() && s.parallel.offload; }, "does not offload idle models",
       "set parallel.offload = false"},
      {"tile-vae", option, "parallel.tile_vae",
       [](const Scenario& s) { return s.workload.kind == WorkloadKind::diffusion && s.parallel.tile_vae; },
       "does not tile the VAE", "set parallel.tile_vae = false"},
      {"split-vae", option, "parallel.split_vae",
       [](const Scenario& s) {
         return s.workload.kind == WorkloadKind::diffusion && s.parallel.split_vae && s.gpus_of_a_sample() > 1;
       },
       "does not split the VAE over GPUs", "set parallel.split_vae = false"},
      {"zero-0", option, "parallel.zero", [](const Scenario& s) { return s.workload.trains() && s.parallel.zero == 0; },
       "has no ZeRO 0", "leave parallel.zero out"},
      {"zero-1", option, "parallel.zero", [](const Scenario& s) { return s.workload.trains() && s.parallel.zero == 1; },
       "has no ZeRO 1", "leave parallel.zero out"},
      {"zero-2", option, "parallel.zero", [](const Scenario& s) { return s.workload.trains() && s.parallel.zero == 2; },
       "has no ZeRO 2", "leave parallel.zero out"},
      {"zero-3", option, "parallel.zero",
       [](const Scenario& s) { return s.workload.is_step() && s.parallel.zero == 3; }, "has no ZeRO 3",
       "leave parallel.zero out"},
      {"chunked-prefill", option, "",
       [](const Scenario& s) { return s.workload.has_kv_cache() && s.workload.prefill_chunk.has_value(); },
       "does not read a prompt in chunks", "leave workload.prefill_chunk out"},
      {"selective-recompute", option, "training.recompute",
       [](const Scenario& s) { return recomputes(s, Recompute::selective); }, "has no selective recomputation",
       R"(set training.recompute = "full")"},
      {"full-recompute", option, "training.recompute", [](const Scenario& s) { return recomputes(s, Recompute::full); },
       "cannot recompute whole layers", "leave training.recompute out"},
      {"chunked-logits", option, "training.logits",
       [](const Scenario& s) { return s.workload.trains() && s.training.logits == Logits::chunked; },
       "has no chunked loss", R"(set training.logits = "full")"},
      {"full-logits", option, "training.logits",
       [](const Scenario& s) { return s.workload.trains() && s.training.logits == Logits::full; },
       "always chunks its loss", R"(set training.logits = "chunked")"},
      {"batched", option, "training.micro_batch",
       [](const Scenario& s) { return s.workload.trains() && s.training.micro_batch > 1; },
       "takes one sequence at a time", "set training.micro_batch = 1"},
  };
}

// So are these, of precision and kernels.
std::vector<Feature> kernel_options() {
  return {
      {"fp8-linear", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.workload.linear_dtype == Dtype::fp8; },
       "has no FP8 GEMMs", "leave workload.linear_dtype out"},
      {"fp16", option, "", [](const Scenario& s) { return s.workload.is_step() && s.workload.dtype == Dtype::fp16; },
       "does not run in fp16", R"(set workload.dtype = "bf16")"},
      {"fp32", option, "", [](const Scenario& s) { return s.workload.is_step() && s.workload.dtype == Dtype::fp32; },
       "does not run in fp32", R"(set workload.dtype = "bf16")"},
      {"overlap-tp", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.parallel.tp > 1 && s.software.overlaps_tp; },
       "does not overlap tensor-parallel exchanges", "leave software.overlaps_tp out"},
      {"overlap-gradients", option, "",
       [](const Scenario& s) { return has_whole_gradients(s) && s.software.overlaps_gradients; },
       "does not overlap the gradients' reduction", "set software.overlaps_gradients = false"},
      {"no-gradient-overlap", option, "", turns_off_gradient_overlap, "overlaps the gradients' reduction here",
       "leave software.overlaps_gradients out"},
      {"cuda-graphs", option, "",
       [](const Scenario& s) {
         return s.workload.is_step() && s.workload.kind != WorkloadKind::decode && !s.workload.serves() &&
                s.software.cuda_graphs;
       },
       "has no CUDA graphs for this kind of step", "leave software.cuda_graphs out"},
      {"other-behaviour", option, "", changes_fixed_behaviour, "is not written as the scenario's [software] keys say",
       "leave out those that change how it merges, recomputes, pads or exchanges"},
      {"other-dtypes", option, "", has_other_dtypes, "has no setting for that dtype",
       "leave workload.linear_dtype, ulysses.wire_dtype and ring.grad_dtype out"},
      {"kernel-fa2", option, "", [](const Scenario& s) { return asks_for_kernel(s, "fa2"); }, "has no fa2 kernel",
       "leave software.kernel out"},
      {"kernel-fa3", option, "", [](const Scenario& s) { return asks_for_kernel(s, "fa3"); }, "has no fa3 kernel",
       "leave software.kernel out"},
      {"kernel-fa4", option, "", [](const Scenario& s) { return asks_for_kernel(s, "fa4"); }, "has no fa4 kernel",
       "leave software.kernel out"},
      {"kernel-cudnn", option, "", [](const Scenario& s) { return asks_for_kernel(s, "cudnn"); }, "has no cudnn kernel",
       "leave software.kernel out"},
      {"kernel-sage", option, "", [](const Scenario& s) { return asks_for_kernel(s, "sage"); }, "has no SageAttention",
       "leave software.kernel out, or use the xdit, diffusers or lightx2v preset"},
      {"compile", option, "",
       [](const Scenario& s) { return s.software.compile && !s.software.shipped->software.compile; },
       "is not known to compile its layers",
       "leave software.compile out, or use a preset that compiles, such as torchtitan or diffusers"},
      {"eager", option, "",
       [](const Scenario& s) { return !s.software.compile && s.software.shipped->software.compile; },
       "compiles its layers", "leave software.compile out"},
      {"16-bit-gradients", option, "",
       [](const Scenario& s) {
         return s.workload.trains() && ships_fp32_gradients(s.software) && !has_fp32_gradients(s);
       },
       "keeps gradients in fp32", "leave software.grad_dtype out"},
      {"fp32-gradients", option, "",
       [](const Scenario& s) {
         return s.workload.trains() && !ships_fp32_gradients(s.software) && s.software.grad_dtype == Dtype::fp32;
       },
       "keeps gradients in 16 bits", "leave software.grad_dtype out"},
      {"experts", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.model.has(FeedForward::experts); },
       "has no layers of experts"},
      {"mla", option, "", [](const Scenario& s) { return s.workload.is_step() && s.model.kv_rank > 0; },
       "has no latent attention (MLA)"},
      {"window-layers", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.model.has(Mixer::window); },
       "has no sliding-window layers"},
      {"chunk-layers", option, "", [](const Scenario& s) { return s.workload.is_step() && s.model.has(Mixer::chunk); },
       "has no chunked attention"},
      {"linear", option, "", [](const Scenario& s) { return s.workload.is_step() && s.model.has(Mixer::linear); },
       "has no linear attention"},
      {"mamba", option, "", [](const Scenario& s) { return s.workload.is_step() && s.model.has(Mixer::mamba); },
       "has no Mamba layers"},
      {"sinks", option, "", [](const Scenario& s) { return s.model.sinks; }, "has no attention sinks"},
      {"indexed-mla", option, "", [](const Scenario& s) { return is_indexed(s) && s.model.kv_rank > 0; },
       "has no sparse kernels for latent attention"},
      {"indexed-gqa", option, "", [](const Scenario& s) { return is_indexed(s) && s.model.kv_rank == 0; },
       "has no sparse kernels for blocks of keys"},
      {"compressed-attention", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.model.has_compressed_attention(); },
       "has no sparse kernels for compressed keys"},
      {"kda", option, "", [](const Scenario& s) { return s.workload.is_step() && s.model.decay_rank > 0; },
       "has no Kimi Delta Attention"},
      {"latent-experts", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.model.expert_latent > 0; }, "has no latent experts"},
      {"hyper-connections", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.model.residual_streams > 1; },
       "has no hyper-connections"},
      {"attention-residuals", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.model.residual_block > 0; },
       "has no attention residuals"},
  };
}

// More of those, for pipelines, experts, precision and saving memory.
std::vector<Feature> training_options() {
  return {
      {"interleaved", option, "parallel.virtual_stages",
       [](const Scenario& s) { return s.parallel.virtual_stages > 1; }, "has no interleaved pipeline",
       "set parallel.virtual_stages = 1"},
      {"last-stage-layers", option, "parallel.last_stage_layers",
       [](const Scenario& s) {
         const int stages = s.parallel.all_virtual_stages();
         return s.workload.trains() && s.layers_in_stage(stages - 1) != s.model.layers / stages;
       },
       "gives the last stage an even share of the layers", "leave parallel.last_stage_layers out"},
      {"expert-tp", option, "",
       [](const Scenario& s) {
         return s.model.has(FeedForward::experts) &&
                s.parallel.expert_tp_in_force() != s.parallel.tp / std::gcd(s.parallel.tp, s.parallel.ep);
       },
       "has no tensor parallelism of its own for experts", "leave parallel.expert_tp out"},
      {"hsdp", option, "parallel.zero_group",
       [](const Scenario& s) {
         return s.workload.is_step() && s.parallel.zero > 0 && s.zero_group() < s.weight_copies();
       },
       "shards over all of dp x cp", "leave parallel.zero_group out"},
      {"stream-weights", option, "parallel.stream_weights", [](const Scenario& s) { return s.parallel.stream_weights; },
       "does not stream layers from the host", "set parallel.stream_weights = false"},
      {"some-layers-recompute", option, "training.recompute_layers",
       [](const Scenario& s) {
         return s.workload.trains() && s.training.recompute != Recompute::none && s.training.recompute_layers &&
                *s.training.recompute_layers < std::ranges::max(stage_sizes(s));
       },
       "recomputes all layers or none", "leave training.recompute_layers out"},
      {"offload-activations", option, "training.offload_activations",
       [](const Scenario& s) { return s.workload.trains() && s.training.offload_activations; },
       "does not offload activations", "set training.offload_activations = false"},
      {"offload-optimizer", option, "training.offload_optimizer",
       [](const Scenario& s) { return s.workload.trains() && s.training.offload_optimizer; },
       "does not offload the optimizer", "set training.offload_optimizer = false"},
      {"tiled-ffn", option, "training.tiled_ffn",
       [](const Scenario& s) { return s.workload.trains() && s.training.tiled_ffn; },
       "does not tile the feed-forward block", "set training.tiled_ffn = false"},
      {"lora", option, "", [](const Scenario& s) { return s.workload.trains() && s.training.lora_rank > 0; },
       "has no LoRA", "set training.lora_rank = 0"},
      {"mxfp8-linear", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.workload.linear_dtype == Dtype::mxfp8; },
       "has no MXFP8 GEMMs", "leave workload.linear_dtype out"},
      {"fp4-linear", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.workload.linear_dtype == Dtype::fp4; },
       "has no FP4 GEMMs", "leave workload.linear_dtype out"},
      {"quantised-weights", option, "",
       [](const Scenario& s) {
         return s.workload.trains() && s.software.quantised_weights &&
                is_quantised(s.workload.linear_dtype.value_or(s.workload.dtype));
       },
       "keeps 16-bit weights beside the quantised ones", "set software.quantised_weights = false"},
      {"overlap-weight-gathers", option, "",
       [](const Scenario& s) {
         return s.workload.trains() && (s.parallel.zero == 1 || s.parallel.zero == 2) &&
                s.software.overlaps_weight_gathers;
       },
       "gathers the updated weights before the next step", "set software.overlaps_weight_gathers = false"},
      {"deepep", option, "",
       [](const Scenario& s) { return s.parallel.ep > 1 && s.software.dispatcher == Dispatcher::deepep; },
       "has no DeepEP", "leave software.dispatcher out"},
      {"hybridep", option, "",
       [](const Scenario& s) { return s.parallel.ep > 1 && s.software.dispatcher == Dispatcher::hybridep; },
       "has no HybridEP", "leave software.dispatcher out"},
      {"overlap-experts", option, "",
       [](const Scenario& s) { return s.workload.trains() && s.parallel.ep > 1 && s.software.overlaps_experts; },
       "does not overlap expert exchanges", "leave software.overlaps_experts out"},
  };
}

std::vector<Feature> dataset_options() {
  return {
      {"balance-arrival", option, "data.balance",
       [](const Scenario& s) { return s.workload.trains() && balances_by(s, Balance::arrival); },
       "does not pack a dataset's documents with a mask", "use another software.preset, such as megatron"},
      {"balance-balanced", option, "data.balance", [](const Scenario& s) { return balances_by(s, Balance::balanced); },
       "does not balance a step's documents by their work", "leave data.balance out"},
      {"balance-dynamic-cp", option, "data.balance",
       [](const Scenario& s) { return balances_by(s, Balance::dynamic_cp); }, "has no dynamic context parallelism",
       "leave data.balance out"},
      {"token-budget", option, "data.token_budget",
       [](const Scenario& s) { return s.data.lengths && s.batching.token_budget; }, "has no token budget",
       "leave data.token_budget out, and use training.micro_batch"},
  };
}

// And for the precision of inference.
std::vector<Feature> serving_options() {
  return {
      {"mxfp4-linear", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.workload.linear_dtype == Dtype::mxfp4; },
       "has no MXFP4 weights", R"(set workload.linear_dtype = "bf16")"},
      {"int4-linear", option, "",
       [](const Scenario& s) { return s.workload.is_step() && s.workload.linear_dtype == Dtype::int4; },
       "has no int4 weights", R"(set workload.linear_dtype = "bf16")"},
      {"fp8-cache", option, "", [](const Scenario& s) { return s.workload.kv_dtype == Dtype::fp8; },
       "has no FP8 KV cache", "leave workload.kv_dtype out"},
      {"gathered-experts", option, "",
       [](const Scenario& s) { return s.parallel.ep > 1 && s.software.dispatcher == Dispatcher::all_gather; },
       "does not gather the tokens for its experts", "leave software.dispatcher out"},
  };
}

}  // namespace

std::span<const Feature> features() {
  static const std::vector<Feature> table = [] {
    std::vector<Feature> all;
    for (const auto& part : {cp_options(), other_options(), kernel_options(), training_options(), dataset_options(),
                             serving_options(), layout_facts(), job_facts()})
      all.insert(all.end(), part.begin(), part.end());
    return all;
  }();
  return table;
}

}  // namespace seqplan
