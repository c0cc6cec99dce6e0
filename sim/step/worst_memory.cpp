#include "sim/step/worst_memory.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <utility>

#include "model/data/dynamic_groups.hpp"
#include "model/data/lengths.hpp"
#include "model/scenario/data_rules.hpp"
#include "sim/step/estimate.hpp"

namespace seqplan {
namespace {

// However large the budget, a group gets only its share of a step's tokens.
Count most_tokens_of_group(const PackingRules& rules, const PackedStep& heaviest, Count shortest, Count longest) {
  // The longest takes the place of another document.
  if (rules.step_documents == 0) return rules.seq_len * rules.batch / rules.dp + longest - shortest;
  Count tokens = 0;
  for (const Pack& pack : heaviest | std::views::join)
    tokens += tokens_in(pack) + std::ssize(pack.documents) * (rules.document_multiple - 1);
  // verl gives each replica as many documents, and Megatron leaves the others only one each.
  const bool deals_evenly = rules.packing == Packing::dynamic_batches || rules.balance == Balance::balanced;
  const Count documents = deals_evenly ? rules.step_documents / rules.dp : rules.step_documents - rules.dp + 1;
  return std::min(tokens, documents * round_up(longest, rules.document_multiple));
}

// A run meets the longest document, and steps that only just fit their micro-batches. So this pack has that document,
// and as many of the sampled ones as the budget takes.
Pack fullest_in_a_run(const LengthDistribution& lengths, const PackingRules& rules, const PackSample& sample,
                      const PackedStep& heaviest) {
  const Count longest = std::min(lengths.longest(), rules.seq_len);
  const Count shortest = std::min(longest, lengths.bins().front().least);
  Pack pack{{round_up(longest, rules.document_multiple)}, rules.cp};
  Count multiple = rules.document_multiple;
  if (rules.balance == Balance::dynamic_cp) {
    for (const int ranks : dynamic_group_sizes(rules)) {
      pack.ranks = ranks;
      if (fits_on(pack, ranks, rules)) break;
    }
    if (pack.ranks > 1) multiple = std::lcm(multiple, Count{2} * pack.ranks);
  }
  Count room = std::min(rules.token_budget * pack.ranks, most_tokens_of_group(rules, heaviest, shortest, longest)) -
               round_up(longest, multiple);
  for (const SampledPack& other : sample.steps | std::views::join | std::views::join) {
    if (room < round_up(shortest, multiple)) break;
    for (const Count length : other.pack->documents) {
      const Count padded = round_up(length, multiple);
      if (padded > room) continue;
      pack.documents.push_back(padded);
      room -= padded;
    }
  }
  return pack;
}

}  // namespace

// Attention's buffers may grow with the group, so the largest group's fullest pack counts as well as the fullest of
// all.
Memory worst_memory(const Scenario& scenario, const PackSample& sample, PackScale& scale) {
  const PackingRules rules = packing_rules(scenario);
  PackedStep heaviest;
  if (rules.step_documents > 0) heaviest = pack_step(heaviest_step(scenario.data, rules), rules);
  std::vector<Pack> rare;
  for (const Pack& pack : heaviest | std::views::join) rare.push_back(pack);
  // A loader that packs ahead fills every pack as far as it can.
  if (!rules.packs_ahead()) rare.push_back(fullest_in_a_run(*scenario.data.lengths, rules, sample, heaviest));

  const auto tokens = [](const SampledPack& each) { return each.work.tokens; };
  const auto width = [](const SampledPack& each) {
    return std::pair(each.pack->documents.empty() ? 0 : each.work.ranks, each.work.tokens);
  };
  auto packs = sample.steps | std::views::join | std::views::join;
  SampledPack fullest = std::ranges::max(packs, {}, tokens);
  SampledPack widest = std::ranges::max(packs, {}, width);
  for (const Pack& pack : rare) {
    const SampledPack unsampled{&pack, scale.work_of(pack)};
    fullest = std::ranges::max(fullest, unsampled, {}, tokens);
    widest = std::ranges::max(widest, unsampled, {}, width);
  }
  const std::size_t in_flight =
      std::max(heaviest.size(), std::ranges::max_element(sample.steps, {}, &SampledStep::size)->size());
  const auto memory_at = [&](const SampledPack& largest) {
    Scenario worst = with_pack(scenario, *largest.pack);
    if (worst.workload.trains()) worst.workload.batch *= static_cast<int>(in_flight);
    return memory_of(worst);
  };
  const Memory memory = memory_at(fullest);
  return widest.work.ranks == fullest.work.ranks ? memory
                                                 : std::ranges::max(memory, memory_at(widest), {}, &Memory::peak);
}

}  // namespace seqplan
