#include "model/scenario/data_rules.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>
#include <string>
#include <utility>

#include "model/base/text.hpp"
#include "model/data/lengths.hpp"
#include "model/scenario/keys.hpp"

namespace seqplan {
namespace {

bool has_dynamic_groups(const Layout& layout) { return layout.batching.balance == Balance::dynamic_cp; }

Count largest_group(const Layout& layout) {
  return layout.cp() * (has_dynamic_groups(layout) ? layout.parallel.dp : 1);
}

int micro_batch_multiple(const Layout& layout) { return layout.parallel.virtual_stages > 1 ? layout.parallel.pp : 1; }

// Megatron's loader pads each document so that any group which may get it can cut it.
bool loader_pads_documents(const Scenario& s) {
  return s.software.packing == Packing::in_order && s.workload.trains() && s.software.length_multiple > 0;
}

Count budgeted_multiple(const Scenario& s) {
  if (s.software.packing != Packing::in_order) return 1;
  if (!loader_pads_documents(s)) return has_dynamic_groups(s) ? 1 : s.document_multiple();
  const Count ranks = largest_group(s);
  return s.parallel.tp * (ranks > 1 || has_dynamic_groups(s) ? ranks * s.software.length_multiple : 1);
}

// Where it quantises, Megatron pads a rank's tokens to a side that its GEMMs take, and within the budget.
Count budget_multiple(const Scenario& s) {
  const Count alignment = gemm_alignment(s.workload.linear_dtype.value_or(s.workload.dtype));
  return loader_pads_documents(s) && alignment > 1 ? alignment * s.parallel.tp : 1;
}

void check_budget(const Scenario& scenario, std::vector<Conflict>& found) {
  const Count budget = *scenario.batching.token_budget;
  if (scenario.training.micro_batch > 1) {
    found.push_back({"a token budget beside micro_batch",
                     {"data.token_budget", "training.micro_batch"},
                     "data.token_budget and training.micro_batch both size a micro-batch; leave one out",
                     Conflict::Kind::step_option});
  }
  if (const PackingRules rules = packing_rules(scenario); rules.packs_ahead()) {
    const Count step = rules.seq_len * rules.batch;
    const Count groups = Count{rules.dp} * rules.cp * rules.micro_batch_multiple;
    if (step % (std::max<Count>(1, rules.token_budget) * groups) != 0) {
      found.push_back({"the token budget does not divide the step",
                       {"data.token_budget", "workload.batch", "workload.seq_len", "parallel.dp"},
                       fmt::format("this loader fills whole micro-batches, and those of {} tokens a rank do not add "
                                   "up to a step of {}; leave data.token_budget out, or give one that divides {}",
                                   with_commas(rules.token_budget), with_commas(step), with_commas(step / groups)),
                       Conflict::Kind::step_option});
    }
  }
  const Count ranks = largest_group(scenario);
  const Count longest = std::min(scenario.data.lengths->longest(), scenario.workload.seq_len);
  const Count multiple =
      std::lcm(budgeted_multiple(scenario), has_dynamic_groups(scenario) && ranks > 1 ? 2 * ranks : 1);
  const Count least = round_up(ceil_div(round_up(longest, multiple), ranks), budget_multiple(scenario));
  if (budget >= least) return;
  found.push_back({"a document is over the token budget",
                   {"data.token_budget", "ring.degree", "ulysses.degree", "workload.seq_len", "data.lengths"},
                   fmt::format("the longest document, of {} tokens, does not fit {} with {} tokens each; set "
                               "data.token_budget to {} or more, or use more ranks or a lower workload.seq_len",
                               with_commas(longest), counted(ranks, "rank"), with_commas(budget), least),
                   Conflict::Kind::step_option});
}

}  // namespace

int packs_in_micro_batch(const Scenario& scenario) {
  // Kind attention stands for a batch of separate sequences, which a ring that cuts the whole pack would cut otherwise.
  const bool cuts_whole_pack = scenario.ring.degree > 1 && !scenario.cuts_documents() && !has_dynamic_groups(scenario);
  return !scenario.workload.is_step() && cuts_whole_pack ? 1 : scenario.micro_batch();
}

Count token_budget(const Scenario& scenario) {
  const Count multiple = budget_multiple(scenario);
  if (const std::optional<Count> given = scenario.batching.token_budget) return *given / multiple * multiple;
  const Count pack = round_up(scenario.padded_seq_len(), budgeted_multiple(scenario));
  const Count budget = ceil_div(packs_in_micro_batch(scenario) * pack, scenario.cp());
  // A dynamic group gives each rank two equal chunks of a document.
  return round_up(budget, std::lcm(multiple, has_dynamic_groups(scenario) ? 2 : 1));
}

PackingRules packing_rules(const Scenario& scenario) {
  const Software& software = scenario.software;
  const Parallel& parallel = scenario.parallel;
  PackingRules rules{.balance = scenario.batching.balance,
                     .packing = software.packing,
                     .seq_len = scenario.workload.seq_len,
                     .batch = scenario.workload.batch,
                     .dp = parallel.dp,
                     .cp = static_cast<int>(scenario.cp()),
                     .token_budget = token_budget(scenario),
                     .document_multiple = budgeted_multiple(scenario),
                     .layout_multiple = scenario.document_multiple(),
                     .micro_batch_multiple = micro_batch_multiple(scenario)};
  if (has_dynamic_groups(scenario))
    rules.layout_multiple = loader_pads_documents(scenario) ? Count{parallel.tp} * software.length_multiple : 2;
  if (!rules.packs_ahead()) {
    if (software.batch_in_documents && scenario.workload.trains()) rules.step_documents = documents_in_batch(scenario);
    return rules;
  }
  rules.pads_packs = software.pads_packs;
  const bool joins = software.packing == Packing::best_fit || software.packing == Packing::worst_fit;
  if (joins && !scenario.batching.token_budget) rules.joined_packs = packs_in_micro_batch(scenario);
  return rules;
}

Count longest_sample(const Scenario& scenario) {
  const Count multiple = budgeted_multiple(scenario);
  return std::min(round_up(scenario.padded_seq_len(), multiple),
                  token_budget(scenario) * largest_group(scenario) / multiple * multiple);
}

Count documents_in_batch(const Scenario& scenario) {
  if (!scenario.data.lengths) return scenario.workload.batch;
  return nearest_batch(documents_in_step(scenario.data, scenario.workload.seq_len, scenario.workload.batch),
                       Count{scenario.parallel.dp} * micro_batch_multiple(scenario));
}

Count nearest_batch(double documents, Count multiple) {
  return std::max<Count>(1, std::llround(documents / real(multiple))) * multiple;
}

std::vector<Conflict> data_conflicts(const Scenario& scenario) {
  std::vector<Conflict> found;
  const Workload& workload = scenario.workload;
  if (!scenario.data.lengths) {
    for (const std::string_view key : {"data.column", "data.steps", "data.seed", "data.balance", "data.token_budget"}) {
      if (scenario.given.contains(key))
        add_job_fault(found, {key, "data.lengths"},
                      "this does nothing without a dataset; give data.lengths, or leave it out");
    }
    return found;
  }
  if (!workload.trains() && workload.is_step()) {
    add_job_fault(found, {"data.lengths", "workload.kind"},
                  fmt::format(R"(kind {} packs no documents; set workload.kind to "training" or "attention", or leave )"
                              "data.lengths out and give the length as workload.seq_len",
                              name_of(workload.kind)));
    return found;
  }
  const MaskRules& mask = scenario.mask;
  for (const auto& [key, is_given] : {std::pair{"mask.documents", !mask.documents.empty()},
                                      {"mask.document_length", mask.document_length.has_value()},
                                      {"mask.blocks", !mask.blocks.empty()},
                                      {"mask.pattern", !mask.pattern.empty()},
                                      {"workload.cached_tokens", workload.cached_tokens > 0},
                                      {"workload.text_tokens", workload.text_tokens > 0}}) {
    if (!is_given) continue;
    add_job_fault(found, {"data.lengths", key},
                  fmt::format("{0} describes one sequence, and a dataset's packs all differ; leave {0} out, or leave "
                              "data.lengths out to time that one sequence",
                              key));
  }
  const double documents = documents_in_step(scenario.data, workload.seq_len, workload.batch);
  if (documents > real(most_step_documents)) {
    add_job_fault(found, {"data.lengths", "workload.batch", "workload.seq_len"},
                  fmt::format("a step would hold about {} documents, and the most is {}; lower workload.batch",
                              with_commas(std::llround(documents)), with_commas(most_step_documents)));
  }
  return found;
}

std::vector<Conflict> batching_conflicts(const Scenario& scenario) {
  std::vector<Conflict> found;
  if (!scenario.data.lengths) return found;
  if (scenario.batching.token_budget) check_budget(scenario, found);
  if (scenario.tiling.degree > 1) {
    found.push_back({"a tiling is made for one mask",
                     {"tiling.degree", "data.lengths"},
                     "a tiling is made for one mask, and a dataset's packs all differ; use a ring or Ulysses, or give "
                     "one pack as mask.documents"});
  } else if (has_dynamic_groups(scenario) && (scenario.cp() > scenario.ring.degree || scenario.ring_in_force().inner)) {
    found.push_back({"dynamic groups are plain rings",
                     {"data.balance", "ulysses.degree", "tiling.degree", "ring.inner"},
                     "dynamic-cp forms plain rings of every size; leave ulysses.degree, tiling.degree and ring.inner "
                     "out, or choose another data.balance",
                     Conflict::Kind::step_option});
  }
  if (has_dynamic_groups(scenario) && largest_group(scenario) > most_ring_ranks) {
    found.push_back({"too many ranks for dynamic groups",
                     {"data.balance", "parallel.dp", "ring.degree"},
                     fmt::format("dynamic-cp may form a ring of all {} ranks of dp x cp, and a ring has at most {}; "
                                 "choose another data.balance",
                                 with_commas(largest_group(scenario)), with_commas(most_ring_ranks)),
                     Conflict::Kind::step_option});
  }
  return found;
}

Notes notes_on_data(const Job& job) {
  Notes notes;
  if (!job.data.lengths) return notes;
  const Count length = job.workload.seq_len;
  if (job.data.lengths->longest() > length) {
    const Cuts cuts = longer_than(*job.data.lengths, length);
    notes.push_back(Note::caveat(NoteKind::length,
                                 "Documents longer than a pack are split into pieces of {} tokens and a rest, so no "
                                 "token is lost. They are {:.3g}% of the documents, and hold {} of the tokens.",
                                 with_commas(length), 100 * cuts.documents, percent(cuts.tokens)));
  }
  if (const int steps = sampled_steps(job.data, length, job.workload.batch); steps < job.data.steps) {
    notes.push_back(Note::detail(NoteKind::assumption, "A step holds about {} documents, so only {} steps are sampled.",
                                 with_commas(std::llround(documents_in_step(job.data, length, job.workload.batch))),
                                 steps));
  }
  return notes;
}

}  // namespace seqplan
