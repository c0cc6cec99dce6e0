#include "sim/notes.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/base/text.hpp"
#include "model/cost/profile.hpp"
#include "model/scenario/rules.hpp"
#include "model/strategy/compose.hpp"

namespace seqplan {
namespace {

using Notes = std::vector<std::string>;

void add(Notes& notes, const std::string& note) {
  if (!note.empty() && std::ranges::find(notes, note) == notes.end()) notes.push_back(note);
}

void add_cost_notes(Notes& notes, const Scenario& scenario, const Notes& link_caveats) {
  if (scenario.software.ideal) {
    add(notes, "Ideal software: every pair at the peak, every link at its nominal rate, and nothing else takes time.");
    return;
  }
  const Profile profile = built_in_profile(scenario);
  for (const Pass pass : {Pass::forward, Pass::backward}) {
    if (includes(scenario.workload.pass, pass))
      add(notes, profile.attention_caveats.at(static_cast<std::size_t>(pass)));
  }
  if (scenario.gpu.preset.empty() && !scenario.given.contains("gpu.profile")) {
    add(notes, fmt::format("The GPU has no preset, so it has an H100's kernel efficiencies and {}.",
                           counted(scenario.gpu.sms, "SM")));
  }
  if (scenario.workload.dtype == Dtype::fp32 && profile.fp32_rate != 1) {
    add(notes, fmt::format("Attention in fp32 is guessed to run at {} of its 16-bit rate.", profile.fp32_rate));
  }
  for (const std::string& caveat : link_caveats) add(notes, caveat);
  add(notes, "Uncalibrated: the efficiencies are built in, and not from this cluster.");
}

}  // namespace

std::vector<std::string> notes_on_layout(const Scenario& scenario) {
  Notes notes;
  if (scenario.padded_seq_len() != scenario.workload.seq_len) {
    add(notes,
        fmt::format(
            "The length is padded from {} to {} tokens. Padding is sent, but it is masked and counts as no pair.",
            with_commas(scenario.workload.seq_len), with_commas(scenario.padded_seq_len())));
  }
  const UlyssesOptions ulysses = scenario.ulysses_in_force();
  const int kv_heads = scenario.local_kv_heads();
  if (scenario.parallel.tp > scenario.model.kv_heads) {
    add(notes, fmt::format("tp {} exceeds the {}, which are replicated.", scenario.parallel.tp,
                           counted(scenario.model.kv_heads, "KV head")));
  }
  if (ulysses.degree / kv_heads > 1) {
    add(notes, fmt::format("Ulysses {} has {} to split, so it sends {} copies of each.", ulysses.degree,
                           counted(kv_heads, "KV head"), ulysses.degree / kv_heads));
  }
  if (!heads_divide(scenario.local_heads(), kv_heads, ulysses.degree)) {
    add(notes,
        fmt::format("The heads do not divide over {} ranks, so blank ones fill up. They are sent and take kernel time.",
                    ulysses.degree));
  }
  if (const int chunks = head_chunk_count(scenario); chunks != ulysses.chunks) {
    add(notes, fmt::format("A rank's heads make {}, not {}.", counted(chunks, "chunk"), ulysses.chunks));
  }
  if (ulysses.wire_dtype > scenario.workload.dtype) {
    add(notes, fmt::format("Exchanging in {} is lossy: it changes the output.", name_of(*ulysses.wire_dtype)));
  }
  return notes;
}

std::vector<std::string> notes_on(const Scenario& scenario, const std::vector<std::string>& link_caveats) {
  Notes notes = scenario.notes;
  for (const std::string& note : notes_on_layout(scenario)) add(notes, note);
  if (scenario.gpus_used() < scenario.cluster.gpus()) {
    add(notes, fmt::format("The layout uses {} of the cluster's {} GPUs.", with_commas(scenario.gpus_used()),
                           with_commas(scenario.cluster.gpus())));
  }
  add_cost_notes(notes, scenario, link_caveats);
  return notes;
}

}  // namespace seqplan
