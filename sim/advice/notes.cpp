#include "sim/advice/notes.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/base/text.hpp"
#include "model/cost/evidence.hpp"
#include "model/cost/profile.hpp"
#include "model/scenario/chunks.hpp"
#include "model/scenario/data_rules.hpp"
#include "model/scenario/framework_rules.hpp"
#include "model/scenario/layer.hpp"
#include "model/scenario/rules.hpp"
#include "model/strategy/compose.hpp"
#include "model/workload/stages.hpp"
#include "sim/advice/tiling_notes.hpp"

namespace seqplan {
namespace {

void add(Notes& notes, const Note& note) {
  if (std::ranges::find(notes, note) == notes.end()) notes.push_back(note);
}

void add_stage_notes(Notes& notes, const Job& job) {
  const Workload& workload = job.workload;
  if (workload.stages == Stages::denoiser) {
    add(notes, Note::caveat(NoteKind::assumption, "The text encoder and the VAE are left out, of the memory too."));
  } else if (has_unknown_stages(job)) {
    std::vector<std::string> keys;
    if (job.model.text_encoder.empty()) keys.emplace_back("model.text_encoder");
    if (job.model.vae.empty()) keys.emplace_back("model.vae");
    const char* one = job.model.vae.empty() ? "VAE is" : "text encoder is";
    add(notes, Note::warning(NoteKind::assumption, "This model's {} not known, and so not counted; set {}.",
                             keys.size() > 1 ? "text encoder and VAE are" : one, listed(keys, "and")));
  }
  if (const VaeShape* vae = vae_of(job); vae != nullptr && !workload.resolution) {
    const Latent latent = latent_of(job, *vae);
    add(notes, Note::detail(NoteKind::length,
                            "For the VAE, the tokens are taken as {} of {:.0f} x {:.0f} pixels; workload.resolution "
                            "and workload.frames set that.",
                            counted(latent.frames > 1 ? workload.frames : 1, "frame"), latent.columns * vae->stride(),
                            latent.rows * vae->stride()));
  }
}

void add_context_note(Notes& notes, const Scenario& scenario) {
  const Workload& workload = scenario.workload;
  const std::optional<Count> context = scenario.model.context_length;
  // Positions start again in each document of a pack.
  const bool is_packed = scenario.has_documents() || scenario.data.lengths;
  if (!context || is_packed || workload.cached_tokens + workload.seq_len <= *context) return;
  const std::string beyond =
      fmt::format("The sequence is longer than the model's context of {} tokens", with_commas(*context));
  add(notes,
      workload.trains()
          ? Note::caveat(NoteKind::length, "{}, so this run has to extend it, as by RoPE scaling.", beyond)
          : Note::warning(
                NoteKind::length,
                "{}. Servers refuse that unless you extend it, as by RoPE scaling; then set model.context_length.",
                beyond));
}

void add_step_notes(Notes& notes, const Scenario& scenario) {
  const ModelShape& model = scenario.model;
  const Workload& workload = scenario.workload;
  const Parallel& parallel = scenario.parallel;
  add_context_note(notes, scenario);
  if (model.has(FeedForward::experts)) {
    const bool even = workload.routing == Routing::balanced || scenario.software.router_spread == 0;
    add(notes, even ? Note::caveat(NoteKind::assumption,
                                   "This assumes perfectly balanced expert routing. A real router is slower.")
                    : Note::detail(NoteKind::assumption,
                                   "The experts' loads are taken to vary as under a trained router. Benchmarks that "
                                   R"(force a balance need workload.routing = "balanced".)"));
  }
  if (const std::optional<int> whole = scenario.intranode.domain;
      whole && scenario.intranode_in_force().domain < whole) {
    add(notes, Note::caveat(NoteKind::hardware,
                            "To keep its groups inside an NVLink domain, the job uses {} of each domain's {} GPUs. The "
                            "others are in no cost.",
                            *scenario.intranode_in_force().domain, *whole));
  }
  if (const Dtype linear = workload.linear_dtype.value_or(workload.dtype);
      is_quantised(linear) && linear != Dtype::int4 && !is_quantised(computed_in(linear, scenario.gpu))) {
    add(notes, Note::caveat(NoteKind::hardware,
                            "The {0} has no {1} GEMMs, so it keeps the weights in {1} and computes in 16 bits.",
                            scenario.gpu.name, has_4_bits(linear) ? "FP4" : "FP8"));
  }
  if (model.has_state() && !scenario.software.ideal) {
    for (const Note& caveat : scan_evidence(scenario).caveats) add(notes, caveat);
  }
  if (model.has_sparse_attention()) {
    add(notes,
        Note::caveat(NoteKind::provenance, "Sparse attention's mask depends on the data, so its time is an estimate{}.",
                     scenario.software.ideal ? "" : ", with kernel rates that are guessed from published peaks"));
  }
  if (reads_in_chunks(scenario)) {
    add(notes, Note::detail(NoteKind::assumption, "Prefill runs in chunks of {}; workload.prefill_chunk sets that.",
                            counted(workload.prefill_chunk.value(), "token")));
  }
  if (parallel.offload && model.denoisers == 1 && workload.stages == Stages::denoiser) {
    add(notes, Note::detail(NoteKind::input, "No weights are idle in this job, so parallel.offload changes nothing."));
  }
  if (parallel.pp > 1 && !workload.trains() && !reads_in_chunks(scenario)) {
    add(notes,
        Note::detail(NoteKind::one_batch,
                     "The batch goes through the pipeline's stages in one piece, so they save memory and no time."));
  }
  if (workload.kind == WorkloadKind::diffusion) add_stage_notes(notes, scenario);
  if (workload.kind == WorkloadKind::decode && scenario.ring.degree > 1 &&
      scenario.ring.exchange != RingExchange::pass_q && scenario.ring_cache() == RingCache::split) {
    add(notes,
        Note::warning(
            NoteKind::layout,
            R"(This ring moves the whole KV cache for each token; ring.exchange = "pass-q" leaves it in place.)"));
  }
}

void add_cost_notes(Notes& notes, const Scenario& scenario, const Provenance& provenance) {
  if (scenario.software.ideal) {
    add(notes, Note::warning(NoteKind::assumption,
                             "Ideal software: every kernel runs at the peak FLOP/s, every link at its nominal rate, "
                             "and nothing else takes time."));
    return;
  }
  // A report shows only the first caveat of this kind, and those on whole runs weigh most.
  for (const Note& caveat : provenance.runs.caveats) add(notes, caveat);
  std::array<std::vector<std::string>, 2> subjects;  // built in, and calibrated
  for (const Evidence* evidence : provenance.all()) {
    for (const Note& caveat : evidence->caveats) add(notes, caveat);
    subjects.at(evidence->calibrated ? 1 : 0).push_back(evidence->subject);
  }
  if (scenario.gpu.preset.empty() && !scenario.given.contains("gpu.profile") && subjects.back().empty()) {
    add(notes,
        Note::caveat(NoteKind::provenance, "The GPU has no preset, so it has an H100's kernel efficiencies and {}.",
                     counted(scenario.gpu.sms, "SM")));
  }
  if (const double rate = scenario.workload.dtype == Dtype::fp32 ? profile_of(scenario).fp32_rate : 1; rate != 1) {
    add(notes,
        Note::caveat(NoteKind::provenance, "Attention in fp32 is guessed to run at {} of its 16-bit rate.", rate));
  }
  const bool has_runs = provenance.runs.distance < 1;
  if (has_runs) subjects.back().emplace_back("the job as a whole, on timed runs");
  if (subjects.back().empty()) {
    add(notes,
        Note::detail(NoteKind::provenance, "Uncalibrated: {}.",
                     scenario.calibration
                         ? "the profile has no runs like this job, and none of the kernels and links that it uses"
                         : "the efficiencies are built in, and not from this cluster"));
    return;
  }
  const std::string others =
      fmt::format(" {}: {}.", has_runs ? "Not timed separately" : "Built in", listed(subjects.front(), "and"));
  add(notes, Note::detail(NoteKind::provenance, "Calibrated: {}.{}", listed(subjects.back(), "and"),
                          subjects.front().empty() ? "" : others));
}

void add_dataset_notes(Notes& notes, const Scenario& scenario) {
  const PackingRules rules = packing_rules(scenario);
  if (rules.packs_ahead() && rules.packing == Packing::concatenated) {
    // It decides between frameworks, and is not their merit.
    add(notes, {NoteKind::length, scenario.software.is_chosen ? Severity::caveat : Severity::detail,
                fmt::format("{} cuts documents wherever a pack ends. So it has less attention to compute than a "
                            "framework that keeps them whole.",
                            scenario.software.preset)});
  }
  const double ratio = real(rules.step_documents) / documents_in_step(scenario.data, rules.seq_len, rules.batch);
  if (rules.step_documents == 0 || std::abs(ratio - 1) < 0.02) return;
  add(notes,
      Note::caveat(
          NoteKind::layout,
          "The batch counts whole documents, and has {} with DP {}{}. So a mean step has {} {} tokens "
          "than batch x seq_len. Compare layouts by their tokens per second.",
          with_commas(rules.step_documents), rules.dp,
          rules.micro_batch_multiple > 1 ? fmt::format(" and interleaved PP {}", rules.micro_batch_multiple) : "",
          percent(std::abs(ratio - 1)), ratio > 1 ? "more" : "fewer"));
}

}  // namespace

Notes notes_on_layout(const Scenario& scenario) {
  Notes notes;
  if (scenario.padded_seq_len() != scenario.workload.seq_len && scenario.workload.kind != WorkloadKind::decode) {
    add(notes, Note::detail(NoteKind::layout,
                            "The length is padded from {} to {} tokens. The padding is communicated, but it is masked "
                            "and adds no attention work.",
                            with_commas(scenario.workload.seq_len), with_commas(scenario.padded_seq_len())));
  }
  const UlyssesOptions ulysses = scenario.ulysses_in_force();
  const int kv_heads = scenario.local_kv_heads();
  if (scenario.parallel.tp > scenario.model.kv_heads * scenario.parallel.dcp) {
    add(notes,
        Note::detail(NoteKind::layout, "TP {} cannot split {}, so several ranks hold the same keys and values.",
                     scenario.parallel.tp,
                     scenario.model.kv_rank > 0 ? "the latent cache" : counted(scenario.model.kv_heads, "KV head")));
  }
  if (ulysses.degree / kv_heads > 1) {
    add(notes, Note::detail(NoteKind::layout, "Ulysses {} has {} to split, so it sends {} copies of each.",
                            ulysses.degree, counted(kv_heads, "KV head"), ulysses.degree / kv_heads));
  }
  if (!heads_divide(scenario.local_heads(), kv_heads, ulysses.degree)) {
    add(notes,
        Note::detail(
            NoteKind::layout,
            "The heads do not divide over {} ranks, so they are padded. The padding is communicated and computed.",
            ulysses.degree));
  }
  if (const int chunks = head_chunk_count(scenario); chunks != ulysses.chunks) {
    add(notes, Note::detail(NoteKind::layout, "A rank has heads enough for only {}, not {}.", counted(chunks, "chunk"),
                            ulysses.chunks));
  }
  if (ulysses.wire_dtype > scenario.workload.dtype) {
    add(notes, Note::warning(NoteKind::layout, "Exchanging in {} is lossy: it changes the output.",
                             name_of(*ulysses.wire_dtype)));
  }
  if (scenario.kernel() == "sage")
    add(notes,
        Note::warning(NoteKind::layout, "SageAttention is lossy: it multiplies in 8 bits, which changes the output."));
  for (const Note& note : notes_on_tiling(scenario)) add(notes, note);
  return notes;
}

Notes notes_on(const Scenario& scenario, const Provenance& provenance) {
  Notes notes = scenario.notes;
  for (const Note& note : notes_on_layout(*InLayer::costliest(scenario))) add(notes, note);
  if (scenario.gpus_used() < scenario.cluster.gpus()) {
    add(notes, Note::detail(NoteKind::unused_gpus, "The layout uses {} of the cluster's {} GPUs.",
                            with_commas(scenario.gpus_used()), with_commas(scenario.cluster.gpus())));
  }
  if (!scenario.workload.is_step() && scenario.model.has_sparse_attention())
    add(notes, Note::caveat(NoteKind::assumption, "This is a dense layer. The sparse ones are priced only in a step."));
  if (scenario.model.is_denoiser() && scenario.mask.causal)
    add(notes, Note::warning(NoteKind::input,
                             "mask.causal halves the attention's work here, but most denoisers have a full mask."));
  for (const Note& note : notes_on_framework(scenario)) add(notes, note);
  if (scenario.data.lengths) add_dataset_notes(notes, scenario);
  if (scenario.workload.is_step()) add_step_notes(notes, scenario);
  add_cost_notes(notes, scenario, provenance);
  return notes;
}

}  // namespace seqplan
