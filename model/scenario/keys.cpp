#include "model/scenario/keys.hpp"

#include <algorithm>

#include "model/scenario/presets.hpp"
#include "model/scenario/readers.hpp"

namespace seqplan {
namespace {

using namespace readers;

Default is(std::string_view value) { return {Default::Kind::value, value}; }
Default same_as(std::string_view key) { return {Default::Kind::same_as, key}; }
Default absent(std::string_view meaning = "") { return {Default::Kind::absent, meaning}; }
Default required(std::string_view provider = "") { return {Default::Kind::required, provider}; }

// Adds the keys of one of the scenario's tables.
template <class Table>
class KeysOf {
 public:
  KeysOf(std::vector<Key>& all, Table Scenario::* table) : all_(all), table_(table) {}

  template <class Field, class T>
  void operator()(std::string_view name, Field Table::* field, const Reader<T>& reader, Default fallback,
                  std::string_view help) const {
    all_.push_back({name, reader.expects, fallback, help,
                    [table = table_, field, read = reader.read](Scenario& scenario, const Value& value) {
                      scenario.*table.*field = read(value);
                    },
                    reader.spellings});
  }

 private:
  std::vector<Key>& all_;
  Table Scenario::* table_;
};

Reader<std::string> preset(PresetKind kind) { return preset_name(preset_names(kind)); }
Reader<std::string> kernel() { return word({"fa2", "fa3", "fa4", "cudnn"}); }

Reader<std::optional<Dtype>> travelling_dtype(std::vector<std::pair<std::string, std::optional<Dtype>>> options) {
  for (const Dtype dtype : {Dtype::fp32, Dtype::bf16, Dtype::fp16}) options.emplace_back(name_of(dtype), dtype);
  return choice(options);
}

void add_model(const KeysOf<ModelShape>& add) {
  using T = ModelShape;
  const Default from_model = required("model.preset or model.config");
  const Default for_steps = absent("needed for a whole step");
  add("model.preset", &T::preset, preset(PresetKind::model), absent(), "A built-in model");
  add("model.config", &T::config, text(), absent(), "A Hugging Face or diffusers config.json, or its folder");
  add("model.name", &T::name, text(), absent(), "What reports call the model");
  add("model.heads", &T::heads, whole(1, 4096), from_model, "Query heads");
  add("model.kv_heads", &T::kv_heads, whole(1, 4096), same_as("model.heads"), "Key and value heads; divides `heads`");
  add("model.head_dim", &T::head_dim, whole(1, 4096), from_model, "Width of a query or key head");
  add("model.v_head_dim", &T::v_head_dim, whole(1, 4096), same_as("model.head_dim"), "Width of a value head");
  add("model.layers", &T::layers, whole(1, most_layers), for_steps, "Layers");
  add("model.hidden", &T::hidden, whole(1, 1 << 20), for_steps, "Width of the residual stream");
  add("model.ffn", &T::ffn, whole(1, 1 << 22), for_steps, "Width of a dense feed-forward layer");
  add("model.vocab", &T::vocab, whole(1, 1 << 24), for_steps, "Vocabulary size; a denoiser has none");
  add("model.tied_embeddings", &T::tied_embeddings, flag(), is("false"), "The LM head shares the embedding");
  add("model.gated_ffn", &T::gated_ffn, flag(), is("true"), "Three matrices in a feed-forward layer, not two");
  add("model.gated_attention", &T::gated_attention, flag(), is("false"), "A projected gate scales attention's output");
  add("model.pattern", &T::pattern, layer_pattern(), is("A"), "A letter for each layer, repeated as often as needed");
}

void add_model_layers(const KeysOf<ModelShape>& add) {
  using T = ModelShape;
  const Default for_experts = absent("needed with experts");
  const Default for_states = absent("needed for L and M layers");
  add("model.window", &T::window, tokens(1), absent("needed for W layers"), "Their sliding window");
  add("model.window_kv_heads", &T::window_kv_heads, whole(1, 4096), absent("`kv_heads`"), "In W layers");
  add("model.window_head_dim", &T::window_head_dim, whole(1, 4096), absent("`head_dim`"), "In W layers");
  add("model.kv_rank", &T::kv_rank, whole(0, 4096), is("0"), "Latent attention (MLA): width of the KV latent");
  add("model.q_rank", &T::q_rank, whole(0, 1 << 16), is("0"), "MLA: width of the query latent, if there is one");
  add("model.rope_dim", &T::rope_dim, whole(0, 4096), is("0"),
      "MLA: the part of `head_dim` that all heads' keys share");
  add("model.experts", &T::experts, whole(0, 1 << 16), is("0"), "Routed experts in a layer");
  add("model.active_experts", &T::active_experts, whole(1, 1 << 16), for_experts, "Those that a token goes to");
  add("model.expert_ffn", &T::expert_ffn, whole(1, 1 << 22), for_experts, "Width of one");
  add("model.shared_ffn", &T::shared_ffn, whole(0, 1 << 22), is("0"), "Width of the shared experts together");
  add("model.dense_layers", &T::dense_layers, whole(0, most_layers), is("0"), "Leading layers without experts");
  add("model.expert_interval", &T::expert_interval, whole(1, most_layers), is("1"),
      "Every so many layers have experts");
  add("model.state_heads", &T::state_heads, whole(1, 4096), for_states,
      "Mamba heads, or linear attention's value heads");
  add("model.state_groups", &T::state_groups, whole(1, 4096), for_states, "Groups of B and C, or key heads");
  add("model.state_size", &T::state_size, whole(1, 4096), for_states, "Width of B and C, or of a key head");
  add("model.state_head_dim", &T::state_head_dim, whole(1, 4096), for_states, "Width of one of `state_heads`");
  add("model.denoisers", &T::denoisers, whole(1, 16), is("1"),
      "Whole copies, of which one runs at each diffusion step");
  add("model.pixels_per_token", &T::pixels_per_token, whole(1, 1024), absent("needed with a resolution"),
      "The side of the square of pixels that makes a token");
  add("model.frames_per_token", &T::frames_per_token, whole(0, 1024), is("1"),
      "Frames that share a token, after the first; 0 for an image model");
}

void add_workload(const KeysOf<Workload>& add) {
  using T = Workload;
  std::vector<std::pair<std::string, WorkloadKind>> kinds;
  for (const WorkloadKind kind : {WorkloadKind::attention, WorkloadKind::training, WorkloadKind::prefill,
                                  WorkloadKind::decode, WorkloadKind::diffusion}) {
    kinds.emplace_back(name_of(kind), kind);
  }
  add("workload.kind", &T::kind, choice(kinds), required(),
      "One layer's core attention, an optimizer step, a prompt, one token, or one sample");
  add("workload.pass", &T::pass,
      choice<Passes>({{"both", Passes::both}, {"forward", Passes::forward}, {"backward", Passes::backward}}),
      is("both"), "attention: the passes to time");
  add("workload.seq_len", &T::seq_len, tokens(1), required("workload.resolution"),
      "New tokens in each sequence; decode has 1");
  add("workload.cached_tokens", &T::cached_tokens, tokens(0), is("0"),
      "Earlier tokens that have only keys and values, spread evenly over the ring");
  add("workload.text_tokens", &T::text_tokens, tokens(0), is("0"),
      "Tokens that every rank holds whole. They see, and are seen by, every token; X layers cross-attend to them");
  add("workload.batch", &T::batch, whole(1, 1 << 20), is("1"), "Sequences, over all GPUs");
  add("workload.dtype", &T::dtype, choice<Dtype>({{"bf16", Dtype::bf16}, {"fp16", Dtype::fp16}, {"fp32", Dtype::fp32}}),
      is("bf16"), "Of activations, and of Q, K, V, the output and their gradients");
  add("workload.linear_dtype", &T::linear_dtype, travelling_dtype({{"workload", {}}, {"fp8", Dtype::fp8}}),
      is("workload"), "Of the layers' matrix products, and in inference of their weights");
  add("workload.resolution", &T::resolution, resolution(), absent(), "In place of `seq_len`, for a denoiser");
  add("workload.frames", &T::frames, whole(1, 1 << 20), is("1"), "Of a video, with `resolution`");
  add("workload.steps", &T::steps, whole(1, 100'000), absent("the model's"), "diffusion: denoising steps");
  add("workload.guidance", &T::guidance, flag(), is("false"), "diffusion: two passes in each step");
  add("workload.fixed_time", &T::fixed_time, duration(), is("0"), "For stages that are not modelled, such as a VAE");
  add("workload.total_tokens", &T::total_tokens, many_tokens(), absent(),
      "Of the whole run, for its days and its cost; k and M are as in lengths, but B is 10^9 and T is 10^12");
}

void add_mask(const KeysOf<MaskRules>& add) {
  using T = MaskRules;
  std::vector<std::string> patterns;
  for (const MaskPattern& pattern : mask_patterns()) patterns.emplace_back(pattern.name);
  add("mask.causal", &T::causal, flag(), is("true"), "A query sees no later key; false for diffusion");
  add("mask.window", &T::window, tokens(1), absent(),
      "A query sees itself and the `window` - 1 keys before it, and after it too without `causal`");
  add("mask.documents", &T::documents, lengths(), absent(), "Packed documents; they add up to cached plus new tokens");
  add("mask.document_length", &T::document_length, tokens(1), absent(), "Equal documents; the last may be shorter");
  add("mask.blocks", &T::blocks, block_table(), absent(), "A row for each block of queries; 1 means visible");
  add("mask.pattern", &T::pattern, word(patterns), absent(), "A named block table; star and streaming are causal");
}

void add_cluster(const KeysOf<Cluster>& add) {
  using T = Cluster;
  add("cluster.preset", &T::preset, preset(PresetKind::cluster), absent(),
      "A built-in node; it fills `gpu`, `intranode` and `internode` too");
  add("cluster.nodes", &T::nodes, whole(1, most_gpus), is("1"), "Nodes");
  add("cluster.gpus_per_node", &T::gpus_per_node, whole(1, 1024), required("cluster.preset"), "GPUs in a node");
  add("cluster.price_per_gpu_hour", &T::price_per_gpu_hour, number(0, 1e9), absent(), "To rent, in any currency");
  add("cluster.price_per_node", &T::price_per_node, number(0, 1e15), absent(), "To buy, with its share of the network");
  add("cluster.lifetime_years", &T::lifetime_years, number(0.01, 100), absent("needed to buy"),
      "Over which the purchase is spread");
  add("cluster.utilization", &T::utilization, number(0.001, 1), is("1"), "The part of that time in which it works");
  add("cluster.power_per_node", &T::power_per_node, power(), absent("not counted"), "While it works, cooling included");
  add("cluster.price_per_kwh", &T::price_per_kwh, number(0, 1e6), absent("needed with power"), "Of electricity");
  add("cluster.calibration", &T::calibration, text(), absent("built-in efficiencies"),
      "A profile that `seqplan calibrate` wrote");
}

void add_gpu(const KeysOf<Gpu>& add) {
  using T = Gpu;
  const Default from_preset = required("cluster.preset or gpu.preset");
  add("gpu.preset", &T::preset, preset(PresetKind::gpu), absent("the cluster's"), "A built-in GPU");
  add("gpu.name", &T::name, text(), is("GPU"), "What reports call it");
  add("gpu.memory", &T::memory, size(1), from_preset, "As `nvidia-smi` shows it");
  add("gpu.memory_bandwidth", &T::memory_bandwidth, bandwidth(), from_preset, "Nominal");
  add("gpu.peak", &T::peak, flop_rate(), from_preset, "Dense 16-bit rate; fitted rates are fractions of it");
  add("gpu.peak_fp8", &T::peak_fp8, flop_rate(), absent("it has no FP8"),
      "Dense FP8 rate; a preset's follows an overridden `peak`");
  add("gpu.sms", &T::sms, whole(1, 1 << 16), is("132"), "Units that run a kernel's thread blocks");
  add("gpu.kernel", &T::kernel, kernel(), is("fa3"), "Its usual attention kernel");
  add("gpu.profile", &T::profile,
      word({"a100", "h100", "h20", "b200", "l20", "l40s", "rtx-4090", "rtx-5090", "mi300x", "tpu", "cpu"}), is("h100"),
      "Whose kernel efficiencies apply");
  add("gpu.pcie_bandwidth", &T::pcie_bandwidth, bandwidth(), is("63 GB/s"), "Its PCIe link, if put on that fabric");
  add("gpu.nvlink_bandwidth", &T::nvlink_bandwidth, bandwidth(), is("25 GB/s"),
      "One NVLink, to read NV# in a topology");
}

void add_intranode(const KeysOf<Intranode>& add) {
  using T = Intranode;
  add("intranode.fabric", &T::fabric,
      choice<Fabric>(
          {{"switch", Fabric::switched}, {"pcie", Fabric::pcie}, {"mesh", Fabric::mesh}, {"torus", Fabric::torus}}),
      is("switch"), "How the GPUs of a node are joined");
  add("intranode.bandwidth", &T::bandwidth, bandwidth(), absent("needed above one GPU"),
      "For each GPU, but for each link of a mesh or torus");
  add("intranode.latency", &T::latency, duration(), absent("fitted"), "Of an exchange, before the cost of each peer");
  add("intranode.domain", &T::domain, whole(1, most_gpus), absent("`gpus_per_node`"),
      "switch: GPUs on one fabric, which may span nodes");
  add("intranode.profile", &T::profile, word({"nvlink3", "nvlink4", "nvlink5", "threads"}), is("nvlink4"),
      "switch: whose link efficiencies apply");
  add("intranode.p2p", &T::p2p, flag(), is("true"), "pcie: false sends everything through host memory");
  add("intranode.sockets", &T::sockets, whole(1, 64), is("1"), "pcie: CPU sockets, which split the GPUs evenly");
  add("intranode.socket_bandwidth", &T::socket_bandwidth, bandwidth(), absent("needed above one socket"),
      "pcie: the link between sockets, which all GPUs share");
  add("intranode.gpus_per_switch", &T::gpus_per_switch, whole(1, 1024), is("1"),
      "pcie: GPUs behind one switch, whose uplink has `bandwidth`");
  add("intranode.gpus_per_bridge", &T::gpus_per_bridge, whole(1, 1024), is("1"), "pcie: GPUs on one NVLink bridge");
  add("intranode.bridge_bandwidth", &T::bridge_bandwidth, bandwidth(), absent("needed with bridges"),
      "pcie: a bridge's rate for each GPU");
  add("intranode.shape", &T::shape, sides(), absent("one ring"), "torus: its sides, the first counting fastest");
  add("intranode.wraparound", &T::wraparound, flag(), is("true"), "torus: false for a slice whose axes do not close");
  add("intranode.topology", &T::topology, text(), absent(), "A file of saved `nvidia-smi topo -m` output");
}

void add_internode(const KeysOf<Internode>& add) {
  using T = Internode;
  add("internode.nics_per_node", &T::nics_per_node, whole(1, 1024), absent("one for each GPU"),
      "Neighbouring GPUs share a NIC when there are fewer");
  add("internode.bandwidth", &T::bandwidth, nic_bandwidth(), absent("needed above one node"),
      "For each NIC; 400G is 400 Gb/s");
  add("internode.latency", &T::latency, duration(), absent("fitted"), "Of an exchange, before the cost of each peer");
  add("internode.oversubscription", &T::oversubscription, number(1, 1000), is("1"),
      "A leaf switch's NIC bandwidth over its uplink bandwidth");
  add("internode.nodes_per_leaf", &T::nodes_per_leaf, whole(1, most_gpus), absent("needed if oversubscribed"),
      "Nodes under one leaf switch");
  add("internode.profile", &T::profile, word({"ib-hdr", "ib-ndr"}), is("ib-ndr"), "Whose link efficiencies apply");
}

void add_software(const KeysOf<Software>& add) {
  using T = Software;
  const Default its = required("software.preset");
  add("software.preset", &T::preset, preset(PresetKind::software), is("seqplan"), "The stack that runs the layout");
  add("software.kernel", &T::kernel, kernel(), absent("`gpu.kernel`"), "The attention kernel");
  add("software.ideal", &T::ideal, flag(), is("false"), "Only pairs at the peak and bytes at nominal rates take time");
  add("software.host_cost", &T::host_cost, duration(), its, "Host time for each call");
  add("software.message_cost", &T::message_cost, duration(), its, "Further host time for each send or receive");
  add("software.slice_cost", &T::slice_cost, duration(), is("0"),
      "Further host time for each tensor that a kernel takes only some rows of");
  add("software.lost_overlap", &T::lost_overlap, number(0, 1), is("0"),
      "How far an exchange has to wait for SMs behind the attention kernel that is launched after it");
  add("software.cuda_graphs", &T::cuda_graphs, flag(), is("false"),
      "A replayed graph costs no host time; true for decode");
  add("software.runtime_memory", &T::runtime_memory, size(0), its, "The CUDA context, NCCL's buffers and the like");
  add("software.merge", &T::merge,
      choice<MergeStyle>({{"each-step", MergeStyle::each_step}, {"deferred", MergeStyle::deferred}}), is("each-step"),
      "A ring merges each partial output at once, or keeps them all to the end");
  add("software.merge_kernels", &T::merge_kernels, whole(1, 100), is("1"), "Launches in one merge");
  add("software.merge_traffic", &T::merge_traffic, number(0.1, 100), is("1"),
      "A merge's memory traffic over that of one fused fp32 pass");
  add("software.gradient_route", &T::gradient_route,
      choice<GradientRoute>({{"shortest", GradientRoute::shortest},
                             {"full-circle", GradientRoute::full_circle},
                             {"reverse", GradientRoute::reverse}}),
      is("shortest"), "How a ring's dK and dV get home");
  add("software.drops_hops", &T::drops_hops, flag(), is("false"), "A KV block stops once no later rank needs it");
  add("software.keeps_kv", &T::keeps_kv, flag(), is("false"), "A ring keeps every KV block until forward ends");
  add("software.gathers_then_loops", &T::gathers_then_loops, flag(), is("false"),
      "After an all-gather, forward runs a kernel and a merge for each block");
  add("software.narrow_reduce_scatter", &T::narrow_reduce_scatter, flag(), is("false"),
      "After an all-gather, gradients travel in the workload's dtype unless `ring.grad_dtype` is given");
  add("software.ungrouped_pairs", &T::ungrouped_pairs, flag(), is("false"),
      "The two directions of a round-robin pair run one after the other");
  add("software.runs_tilings", &T::runs_tilings, flag(), is("false"), "The stack can run a `tiling`");
}

void add_software_steps(const KeysOf<Software>& add) {
  using T = Software;
  const Default its = required("software.preset");
  add("software.elementwise_bytes", &T::elementwise_bytes, number(0, 1e5), its,
      "Memory traffic of norms, activations and the like, forward, for each token, layer and hidden unit");
  add("software.video_elementwise_bytes", &T::video_elementwise_bytes, number(0, 1e5),
      same_as("software.elementwise_bytes"), "The same in X layers");
  add("software.layer_kernels", &T::layer_kernels, whole(0, 10'000), its, "Their launches in a layer's forward pass");
  add("software.logit_bytes", &T::logit_bytes, number(2, 100), is("14"),
      "Memory that the loss reserves for each logit");
  add("software.grad_dtype", &T::grad_dtype, travelling_dtype({{"workload", {}}}), is("fp32"),
      "What the weights' gradients are kept and reduced in");
  add("software.overlaps_tp", &T::overlaps_tp, flag(), is("false"),
      "Tensor-parallel exchanges run beside their matrix products");
  add("software.overlaps_gradients", &T::overlaps_gradients, flag(), is("true"),
      "Gradients are reduced beside the backward pass; from ZeRO 2 they are, unless this is given");
  add("software.splits_text", &T::splits_text, flag(), is("false"),
      "Outside attention, each rank works on a share of the joined text");
  add("software.linear_exchange", &T::linear_exchange,
      choice<LinearExchange>({{"states", LinearExchange::states}, {"heads", LinearExchange::heads}}), is("states"),
      "Linear attention gathers each rank's state, or swaps tokens for heads as Mamba does");
}

void add_parallel(const KeysOf<Parallel>& add) {
  using T = Parallel;
  add("parallel.tp", &T::tp, whole(1, 4096), is("1"), "Tensor parallelism, which splits the heads");
  add("parallel.dp", &T::dp, whole(1, 1 << 18), is("1"), "Data parallelism, which splits the batch");
  add("parallel.pp", &T::pp, whole(1, 1024), is("1"), "Pipeline stages, which split the layers");
  add("parallel.ep", &T::ep, whole(1, 1 << 16), is("1"), "Expert parallelism; divides the experts, and tp x cp x dp");
  add("parallel.cfg", &T::cfg, whole(1, 2), is("1"), "2 runs the guidance passes on separate GPUs");
  add("parallel.zero", &T::zero, whole(0, 3), is("1"),
      "Shards over dp x cp: 1 the optimizer, 2 the gradients too, 3 the weights too, also in inference");
  add("parallel.offload", &T::offload, flag(), is("false"), "A denoiser that is not in use waits in host memory");
  add("parallel.placement", &T::placement,
      choice<Placement>({{"ulysses-first", Placement::ulysses_first}, {"ring-first", Placement::ring_first}}),
      is("ulysses-first"), "Which group gets neighbouring GPUs, after `tp`");
}

void add_training(const KeysOf<Training>& add) {
  using T = Training;
  add("training.recompute", &T::recompute,
      choice<Recompute>({{"none", Recompute::none}, {"selective", Recompute::selective}, {"full", Recompute::full}}),
      is("none"), "What backward computes again: the feed-forward blocks and norms, or whole layers");
  add("training.logits", &T::logits, choice<Logits>({{"chunked", Logits::chunked}, {"full", Logits::full}}),
      is("chunked"), "The loss takes 4,096 tokens at a time, or all at once");
  add("training.micro_batch", &T::micro_batch, whole(1, 1 << 20), is("1"),
      "Sequences that go through a layer together");
}

void add_ulysses(const KeysOf<UlyssesOptions>& add) {
  using T = UlyssesOptions;
  add("ulysses.degree", &T::degree, whole(1, 4096), is("1"), "Ranks that swap tokens for heads");
  add("ulysses.chunks", &T::chunks, whole(1, 4096), is("1"),
      "Chunks of heads; one chunk's exchange hides under another's attention");
  add("ulysses.merge_qkv", &T::merge_qkv, flag(), is("false"), "One exchange for Q, K and V instead of three");
  add("ulysses.exchange", &T::exchange,
      choice<UlyssesExchange>(
          {{"all-to-all", UlyssesExchange::all_to_all}, {"round-robin", UlyssesExchange::round_robin}}),
      is("all-to-all"), "All pairs at once, or rounds of disjoint pairs");
  add("ulysses.wire_dtype", &T::wire_dtype, travelling_dtype({{"workload", {}}, {"fp8", Dtype::fp8}}), is("workload"),
      "What the exchanges carry; fp8 is lossy");
  add("ulysses.uneven_heads", &T::uneven_heads,
      choice<UnevenHeads>({{"refuse", UnevenHeads::refuse}, {"pad", UnevenHeads::pad}}), is("refuse"),
      "What to do when the heads do not divide");
}

void add_ring(const KeysOf<RingOptions>& add) {
  using T = RingOptions;
  add("ring.degree", &T::degree, whole(1, most_ring_ranks), is("1"), "Ranks that each keep a share of the tokens");
  add("ring.layout", &T::layout,
      choice<RingLayout>(
          {{"zigzag", RingLayout::zigzag}, {"contiguous", RingLayout::contiguous}, {"striped", RingLayout::striped}}),
      is("zigzag"), "Which tokens a rank keeps");
  add("ring.exchange", &T::exchange,
      choice<RingExchange>(
          {{"p2p", RingExchange::p2p}, {"all-gather", RingExchange::all_gather}, {"pass-q", RingExchange::pass_q}}),
      is("p2p"), "Pass KV from rank to rank, gather it, or pass Q, as decode does unless told");
  add("ring.inner", &T::inner, whole(1, most_ring_ranks), absent("`degree`"),
      "p2p: the size of a double ring's inner rings");
  add("ring.heads_per_gather", &T::heads_per_gather, whole(1, 4096), absent("all"),
      "all-gather: KV heads at a time; the next gather hides under their kernel");
  add("ring.grad_dtype", &T::grad_dtype, travelling_dtype({{"workload", {}}}), is("fp32"), "What dK and dV travel in");
}

void add_tiling(const KeysOf<TilingOptions>& add) {
  using T = TilingOptions;
  add("tiling.degree", &T::degree, whole(1, most_tiling_ranks), is("1"),
      "Ranks that share out the blocks of the mask, in place of a ring");
  add("tiling.objective", &T::objective,
      choice<TilingObjective>({{"time", TilingObjective::time}, {"traffic", TilingObjective::traffic}}), is("time"),
      "traffic: the fewest bytes on the busiest rank, with the mask's own blocks dealt out evenly");
  add("tiling.solver", &T::solver, choice<TilingSolver>({{"search", TilingSolver::search}, {"ilp", TilingSolver::ilp}}),
      is("search"), "A local search, or an integer program that starts from its result");
  add("tiling.order", &T::order, choice<TilingOrder>({{"list", TilingOrder::list}, {"ilp", TilingOrder::ilp}}),
      is("list"), "List scheduling of kernels and transfers, or an integer program as well");
  add("tiling.fuse", &T::fuse, flag(), absent("where it pays"),
      "Join a GPU's blocks into the largest kernels, or never");
  add("tiling.grid", &T::grid, sides(), absent("the solver chooses"),
      "[x, y]: each GPU computes x query shards by y KV shards");
  add("tiling.time_limit", &T::time_limit, duration(), is("10 s"),
      "Processor time for each of the two integer programs, in each pass");
  add("tiling.steps", &T::steps, whole(0, 1 << 30), is("6000000"), "The most steps of the search, in each pass");
  add("tiling.seed", &T::seed, whole(0, 1 << 30), is("0"), "Of the search");
}

}  // namespace

const std::vector<Key>& keys() {
  static const std::vector<Key> table = [] {
    std::vector<Key> all;
    add_model({all, &Scenario::model});
    add_model_layers({all, &Scenario::model});
    add_workload({all, &Scenario::workload});
    add_mask({all, &Scenario::mask});
    add_cluster({all, &Scenario::cluster});
    add_gpu({all, &Scenario::gpu});
    add_intranode({all, &Scenario::intranode});
    add_internode({all, &Scenario::internode});
    add_software({all, &Scenario::software});
    add_software_steps({all, &Scenario::software});
    add_parallel({all, &Scenario::parallel});
    add_training({all, &Scenario::training});
    add_ulysses({all, &Scenario::ulysses});
    add_ring({all, &Scenario::ring});
    add_tiling({all, &Scenario::tiling});
    return all;
  }();
  return table;
}

}  // namespace seqplan
