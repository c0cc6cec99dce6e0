// Samples the steps of a run over a dataset, and packs them as a framework does. See docs/datasets.md.
#pragma once

#include <array>
#include <compare>
#include <span>
#include <string_view>
#include <vector>

#include "model/framework/software.hpp"
#include "model/parallel/layout.hpp"
#include "model/workload/job.hpp"

namespace seqplan {

constexpr std::string_view name_of(Balance balance) {
  constexpr std::array<std::string_view, 3> names{"arrival", "balanced", "dynamic-cp"};
  return names.at(static_cast<std::size_t>(balance));
}

// What one context-parallel group takes in one micro-batch, as one sequence.
struct Pack {
  std::vector<Count> documents;  // their true lengths; none for an idle group
  int ranks = 1;                 // of the group
  Count padding = 0;             // tokens that the framework adds, beyond what the layout needs

  bool operator==(const Pack&) const = default;
};

// Indexed by micro-batch, and then by group in the order of the ranks. A micro-batch's groups have dp x cp ranks.
using PackedStep = std::vector<std::vector<Pack>>;

// The lengths in each of several steps.
using StepDocuments = std::vector<std::vector<Count>>;

// Returns the documents' tokens, without padding.
Count tokens_in(const Pack& pack);
Count tokens_in(const PackedStep& step);

struct PackingRules {
  Balance balance = Balance::arrival;
  Packing packing = Packing::in_order;  // under arrival
  Count seq_len = 1;
  int batch = 1;
  int dp = 1;
  int cp = 1;
  Count token_budget = 1;        // of a rank in a micro-batch
  Count document_multiple = 1;   // each document takes a multiple of this from the budget
  Count layout_multiple = 1;     // the layout pads each document to this; under dynamic-cp, to this for each rank
  int micro_batch_multiple = 1;  // for an interleaved pipeline
  int joined_packs = 1;          // in one micro-batch, where the framework fills packs of seq_len
  bool pads_packs = false;
  Count step_documents = 0;  // where the framework counts its batch in documents, and does not pack ahead

  // Whether the framework fills its packs before it forms steps. A step then has `batch` packs, and holds fewer tokens
  // than batch x seq_len where they are not full. Otherwise it holds that many on average, in any number of packs.
  [[nodiscard]] bool packs_ahead() const {
    return balance == Balance::arrival && packing != Packing::in_order && packing != Packing::dynamic_batches;
  }

  auto operator<=>(const PackingRules&) const = default;
};

constexpr Count most_step_documents = Count{1} << 22;

// Returns the mean number of documents in a step, after the long ones are split.
double documents_in_step(const Data& data, Count seq_len, int batch);

// Returns data.steps, or fewer where they would hold over two million documents.
int sampled_steps(const Data& data, Count seq_len, int batch);

// Returns each sampled step's documents in the order in which they arrive, with the long ones split.
StepDocuments sample_documents(const Data& data, const PackingRules& rules);

// Returns the documents of a step with as many tokens as a long run meets, where the batch counts documents. They do
// not depend on the seed.
std::vector<Count> heaviest_step(const Data& data, const PackingRules& rules);

// Returns one step's packs, for rules that do not pack ahead. Each document must fit the budget of the largest group.
PackedStep pack_step(std::span<const Count> documents, const PackingRules& rules);
std::vector<PackedStep> pack_steps(StepDocuments documents, const PackingRules& rules);

// Returns the packs of the steps of sample_documents(). They depend on nothing but the arguments.
std::vector<PackedStep> sample_steps(const Data& data, const PackingRules& rules);

}  // namespace seqplan
