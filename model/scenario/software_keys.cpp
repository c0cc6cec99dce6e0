// The keys of [software], whose defaults a framework's file gives.
#include "model/scenario/framework_file.hpp"
#include "model/scenario/key_table.hpp"

namespace seqplan::key_table {
namespace {

Reader<std::string> framework() {
  Reader<std::string> reader = preset(PresetKind::software);
  reader.expects += ", or a framework file's path";
  reader.spellings.pattern += R"(|.*/.*|.*\.[tT][oO][mM][lL])";
  reader.read = [name = reader.read](const Value& value) {
    return names_framework_file(to_bare_text(value)) ? text().read(value) : name(value);
  };
  return reader;
}

void add_software(const KeysOf<Software>& add) {
  using T = Software;
  const Default its = required({"software.preset"});
  add("software.preset", &T::preset, framework(), is("seqplan"),
      "The framework that runs the layout. Without it, `plan` chooses one for a whole step");
  add("software.kernel", &T::kernel, word({"fa2", "fa3", "fa4", "cudnn", "sage"}),
      absent("the framework's, or `gpu.kernel`"),
      "The attention kernel. SageAttention is lossy, so no search chooses it");
  add("software.ideal", &T::ideal, flag(), is("false"), "Only pairs at the peak and bytes at nominal rates take time");
  add("software.host_cost", &T::host_cost, duration(), its, "Host time for each call");
  add("software.message_cost", &T::message_cost, duration(), its, "Further host time for each send or receive");
  add("software.schedule_cost", &T::schedule_cost, duration(), is("0"),
      "Further host time for each call inside attention, where Python interprets its schedule");
  add("software.slice_cost", &T::slice_cost, duration(), is("0"),
      "Further host time for each tensor that a kernel takes only some rows of");
  add("software.collective_cost", &T::collective_cost, duration(), is("0"),
      "Further host time for each collective, with its reshapes and its wait");
  add("software.gather_cost", &T::gather_cost, duration(), is("0"),
      "Further host time for a ring's all-gather of K, and again of V, to set up its loop over the blocks");
  add("software.hook_cost", &T::hook_cost, duration(), is("0"),
      "Host time in FSDP's hooks, each time that a layer's weights are gathered or its gradients are scattered");
  add("software.step_cost", &T::step_cost, duration(), is("0"),
      "Prefill and decode: the GPU's time in each step outside the model, on preparing inputs and on sampling");
  add("software.all_reduce", &T::all_reduce, word({"nccl", "vllm", "sglang", "trtllm"}), is("nccl"),
      "Whose kernel sums small tensors among GPUs that share a switch");
  add("software.all_reduce_limit", &T::all_reduce_limit, size(0), is("16 MiB"), "Larger tensors go to NCCL");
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
  add("software.saves_gathered_kv", &T::saves_gathered_kv, flag(), is("false"),
      "After an all-gather, each layer saves the whole K and V for backward");
  add("software.gathers_then_loops", &T::gathers_then_loops, flag(), is("false"),
      "After an all-gather, forward runs a kernel and a merge for each block. With the full-circle "
      "`software.gradient_route`, backward loops too, and dK and dV go round the ring");
  add("software.narrow_reduce_scatter", &T::narrow_reduce_scatter, flag(), is("false"),
      "After an all-gather, a `ring.grad_dtype` of auto is the workload's dtype, and not fp32");
  add("software.cuts_documents", &T::cuts_documents,
      choice<DocumentCuts>(
          {{"never", DocumentCuts::never}, {"p2p", DocumentCuts::p2p}, {"always", DocumentCuts::always}}),
      is("never"), "Where `ring.per_document` is true unless told. With always, Ulysses alone pads each document too");
  add("software.ulysses_reorders", &T::ulysses_reorders, flag(), is("false"),
      "Ulysses takes zigzag shards, so each tensor is copied once more to put its tokens in order");
  add("software.kernel_per_chunk", &T::kernel_per_chunk, flag(), is("false"),
      "After an all-gather, backward runs a kernel for each half of a rank's queries, and adds up their dK and dV");
  add("software.packed_passes", &T::packed_passes, number(0, 100), is("0"),
      "With packed documents, further passes through memory over each tensor that an attention kernel writes");
  add("software.packed_calls", &T::packed_calls, whole(0, 1000), is("0"),
      "With packed documents under context parallelism, further host calls beside each attention kernel");
  add("software.ungrouped_pairs", &T::ungrouped_pairs, flag(), is("false"),
      "The two directions of a round-robin pair run one after the other");
  add("software.runs_tilings", &T::runs_tilings, flag(), is("false"), "The framework can run a `tiling`");
}

void add_software_steps(const KeysOf<Software>& add) {
  using T = Software;
  const Default its = required({"software.preset"});
  add("software.compile", &T::compile, flag(), is("false"),
      "torch.compile fuses element-wise kernels. It changes the defaults of their traffic, their launches and the "
      "host's costs");
  add("software.elementwise_bytes", &T::elementwise_bytes, number(0, 1e5), its,
      "Memory traffic of norms, activations and the like, forward, for each token, layer and hidden unit");
  add("software.video_elementwise_bytes", &T::video_elementwise_bytes, number(0, 1e5),
      same_as("software.elementwise_bytes"), "The same in X layers");
  add("software.layer_kernels", &T::layer_kernels, whole(0, 10'000), its, "Their launches in a layer's forward pass");
  add("software.logit_bytes", &T::logit_bytes, number(2, 100), is("14"),
      "Memory that the loss reserves for each logit");
  add("software.grad_dtype", &T::grad_dtype, travelling_dtype({{"workload", {}}}), is("fp32"),
      "What the weights' gradients are kept and reduced in");
  add("software.fused_layers", &T::fused_layers, flag(), is("true"),
      "Norms and activations are single kernels. Otherwise they save for backward what the modules of Hugging Face "
      "transformers do");
  add("software.overlaps_tp", &T::overlaps_tp, flag(), is("false"), "Tensor-parallel exchanges run beside their GEMMs");
  add("software.overlaps_gradients", &T::overlaps_gradients, flag(), is("true"),
      "ZeRO 0 and 1: gradients are reduced beside the backward pass. Under ZeRO 2 and 3 they always are");
  add("software.overlaps_weight_gathers", &T::overlaps_weight_gathers, flag(), is("false"),
      "ZeRO 1 and 2: the updated weights are gathered beside the next forward pass");
  add("software.overlaps_sends", &T::overlaps_sends, flag(), is("true"),
      "An interleaved pipeline sends beside its next pass");
  add("software.dispatcher", &T::dispatcher,
      choice<Dispatcher>({{"all-to-all", Dispatcher::all_to_all},
                          {"deepep", Dispatcher::deepep},
                          {"hybridep", Dispatcher::hybridep},
                          {"all-gather", Dispatcher::all_gather}}),
      is("all-to-all"),
      "How tokens reach their experts. DeepEP and HybridEP send a token to a node, and to a GPU, only once. With "
      "all-gather, every GPU has all tokens, and the results are summed");
  add("software.overlaps_experts", &T::overlaps_experts, flag(), is("false"),
      "Expert exchanges run beside another micro-batch's kernels");
  add("software.router_spread", &T::router_spread, number(0, 10), is("0.5"),
      "Under real routing, the standard deviation of an expert's load over its mean");
  add("software.serving_kernels", &T::serving_kernels, word({"vllm", "sglang", "trtllm"}), is("vllm"),
      "Whose kernels run decode attention, experts and linear attention in inference");
  add("software.fuses_quantising", &T::fuses_quantising, flag(), is("false"),
      "In inference, the kernel before an FP8 GEMM also quantises its input");
  add("software.expert_launch_cost", &T::expert_launch_cost, duration(), is("0"),
      "Where the host waits for the router's counts and then launches a GEMM for each expert: the GPU's wait for each "
      "call. An expert that is quantised or has biases takes four calls");
  add("software.saves_expert_outputs", &T::saves_expert_outputs, flag(), is("true"),
      "Backward needs the experts' outputs, unless the router's weights are applied inside the activation");
  add("software.overlaps_offloading", &T::overlaps_offloading, flag(), is("true"),
      "Offloaded activations are copied beside the kernels");
  add("software.quantised_weights", &T::quantised_weights, flag(), is("false"),
      "Training keeps and gathers the weights in `workload.linear_dtype`, with no 16-bit copy");
  add("software.keeps_weight_copies", &T::keeps_weight_copies, flag(), is("false"),
      "ZeRO 3 keeps a 16-bit shard beside the fp32 one, and whole quantised copies. Otherwise each gather makes them");
  add("software.cpu_optimizer", &T::cpu_optimizer, flag(), is("true"),
      "An offloaded optimizer runs on the CPU. Otherwise only its moments wait there, and come back for each update");
  add("software.selective", &T::selective,
      choice<Selective>({{"norms-and-mlp", Selective::norms_and_mlp},
                         {"mlp", Selective::mlp},
                         {"elementwise", Selective::elementwise}}),
      is("norms-and-mlp"), "What selective recomputation repeats");
  add("software.length_multiple", &T::length_multiple, whole(0, 1024), is("0"),
      "Training pads the length to this many times cp x tp, or to tp without cp, and under FP8 to 16 x cp x tp; 0 pads "
      "no further than the layout "
      "needs");
  add("software.context_chunk", &T::context_chunk, tokens(1), absent("all"),
      "MLA prefill: the cached tokens whose latents are projected and attended to at a time");
  add("software.replicates_cache", &T::replicates_cache, flag(), is("false"),
      "Each rank of an all-gather ring keeps the whole KV cache, and only new tokens are gathered");
  add("software.repeats_decode", &T::repeats_decode, flag(), is("false"),
      "With such a cache, each rank decodes all sequences, and not a share of them");
  add("software.absorbs_prefill", &T::absorbs_prefill, flag(), is("false"),
      "With such a cache, MLA's prefill attends to the latents as decode does, and does not project them");
  add("software.sparse_split", &T::sparse_split,
      choice<SparseSplit>(
          {{"none", SparseSplit::none}, {"indexer", SparseSplit::indexer}, {"attention", SparseSplit::attention}}),
      is("none"),
      "What tp splits by query in the prefill of sparse attention: the indexer, or in MLA both it and attention");
  add("software.sparse_split_tokens", &T::sparse_split_tokens, tokens(0), is("0"), "The fewest tokens that it splits");
  add("software.splits_text", &T::splits_text, flag(), is("false"),
      "Outside attention, each rank works on a share of the joined text");
  add("software.linear_exchange", &T::linear_exchange,
      choice<LinearExchange>({{"states", LinearExchange::states}, {"heads", LinearExchange::heads}}), is("states"),
      "Linear attention gathers each rank's state, or swaps tokens for heads as Mamba does");
}

void add_software_diffusion(const KeysOf<Software>& add) {
  using T = Software;
  add("software.text_encoder", &T::text_encoder,
      choice<TextEncoderPlace>({{"whole", TextEncoderPlace::whole},
                                {"sharded", TextEncoderPlace::sharded},
                                {"host-shards", TextEncoderPlace::host_shards},
                                {"cpu", TextEncoderPlace::cpu}}),
      is("sharded"),
      "Under ZeRO 3 the text encoder stays whole, is sharded, or has its shards in host memory; or it always runs on "
      "the CPU");
  add("software.vae_dtype", &T::vae_dtype, travelling_dtype({{"workload", {}}}), is("workload"),
      "Of the VAE's weights and activations");
  add("software.fp32_weights", &T::fp32_weights,
      choice<Fp32Weights>(
          {{"never", Fp32Weights::never}, {"sharded", Fp32Weights::sharded}, {"always", Fp32Weights::always}}),
      is("never"), "When inference keeps unquantised weights in fp32, and narrows them for each use");
  add("software.loads_onto_gpus", &T::loads_onto_gpus, flag(), is("false"),
      "On several GPUs, all denoisers are there until the text is encoded, also with `parallel.offload`");
  add("software.activation_bytes", &T::activation_bytes, number(0, 1e5), is("0"),
      "diffusion: the least that a layer holds at its peak, for each of a rank's tokens and each hidden unit");
  add("software.unsplit_activation_bytes", &T::unsplit_activation_bytes, number(0, 1e5), is("0"),
      "Further bytes that every rank holds for all tokens");
}

}  // namespace

void add_software_keys(std::vector<Key>& all) {
  const KeysOf<Software> add(all, &Scenario::software);
  add_software(add);
  add_software_steps(add);
  add_software_diffusion(add);
}

}  // namespace seqplan::key_table
