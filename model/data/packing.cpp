#include "model/data/packing.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <utility>

#include "model/base/parallel.hpp"
#include "model/data/packers.hpp"

namespace seqplan {
namespace {

Count padded_tokens(const Pack& pack, Count multiple) {
  Count tokens = 0;
  for (const Count document : pack.documents) tokens += multiple == 1 ? document : round_up(document, multiple);
  return tokens;
}

void add_padding(PackedStep& step, const PackingRules& rules) {
  const bool dynamic = rules.balance == Balance::dynamic_cp;
  for (std::vector<Pack>& micro_batch : step) {
    for (Pack& pack : micro_batch) {
      const Count in_dynamic_group = pack.ranks > 1 ? rules.layout_multiple * pack.ranks : 1;
      const Count of_layout = dynamic ? in_dynamic_group : rules.layout_multiple;
      if (!rules.pads_packs && of_layout % rules.document_multiple == 0) continue;
      const Count padded =
          rules.pads_packs ? rules.token_budget * pack.ranks : padded_tokens(pack, rules.document_multiple);
      pack.padding = std::max<Count>(0, padded - padded_tokens(pack, of_layout));
    }
  }
}

std::vector<PackedStep> steps_packed_ahead(const Data& data, const PackingRules& rules) {
  const Count capacity = rules.token_budget * rules.cp;
  const Count tokens_of_replica = ceil_div(rules.seq_len * rules.batch, rules.dp);
  const Count micro_batches =
      round_up(std::max<Count>(1, std::llround(real(tokens_of_replica) / real(capacity))), rules.micro_batch_multiple);
  std::vector<PackedStep> steps(sampled_steps(data, rules.seq_len, rules.batch),
                                PackedStep(micro_batches, std::vector<Pack>(rules.dp, {.ranks = rules.cp})));
  DocumentStream stream(*data.lengths, data.seed, rules.seq_len);
  const std::vector<std::vector<Count>> filled =
      fill_packs(stream, rules.packing, capacity / rules.joined_packs,
                 std::ssize(steps) * micro_batches * rules.dp * rules.joined_packs);
  auto next = filled.begin();
  for (PackedStep& step : steps) {
    for (std::vector<Pack>& micro_batch : step) {
      for (Pack& pack : micro_batch) {
        for (const auto end = next + rules.joined_packs; next != end; ++next)
          pack.documents.insert(pack.documents.end(), next->begin(), next->end());
      }
    }
    add_padding(step, rules);
  }
  return steps;
}

std::vector<Count> documents_in(const PackedStep& step) {
  std::vector<Count> documents;
  for (const std::vector<Pack>& micro_batch : step) {
    for (const Pack& pack : micro_batch)
      documents.insert(documents.end(), pack.documents.begin(), pack.documents.end());
  }
  return documents;
}

// A document belongs to the step in which its midpoint falls. None is longer than a step, so no step is empty.
StepDocuments steps_of_equal_tokens(const Data& data, const PackingRules& rules) {
  StepDocuments steps(sampled_steps(data, rules.seq_len, rules.batch));
  DocumentStream stream(*data.lengths, data.seed, rules.seq_len);
  Count length = stream.next();
  Count left = 0;
  for (std::vector<Count>& step : steps) {
    for (left += rules.seq_len * rules.batch; length <= 2 * left; length = stream.next()) {
      step.push_back(length);
      left -= length;
    }
  }
  return steps;
}

// An epoch over a smaller copy of the dataset, whose long documents were split before the loader shuffled it. The
// copy is a stratified sample, so the steps differ as real ones do, while their mean is close to the dataset's.
StepDocuments steps_of_equal_counts(const Data& data, const PackingRules& rules) {
  const LengthDistribution& lengths = *data.lengths;
  StepDocuments steps(sampled_steps(data, rules.seq_len, rules.batch));
  std::vector<Count> pieces(steps.size() * rules.step_documents);
  const double stride = lengths.tokens() / mean_piece(lengths, rules.seq_len) / real(std::ssize(pieces));
  const Count whole = std::min(rules.seq_len, lengths.longest());
  std::mt19937_64 random(data.seed);
  for (Count next = 0; next < std::ssize(pieces); ++next) {
    // Each document's last piece comes first in this order, and then the whole pieces.
    const double place = (real(next) + draw_fraction(random)) * stride;
    pieces[next] = place < real(lengths.documents()) ? (lengths.length_at(place) - 1) % rules.seq_len + 1 : whole;
    std::swap(pieces[next], pieces[draw_below(random, next + 1)]);
  }
  for (auto first = pieces.begin(); std::vector<Count> & step : steps) {
    step.assign(first, first + rules.step_documents);
    first += rules.step_documents;
  }
  return steps;
}

// Of a step, which a long run then meets about once.
constexpr double chance_in_a_run = 1e-5;

// Bennett's bound on the chance that a sum of independent terms is that far above its mean. No term is more than
// `largest` above its own.
double chance_of_excess(double excess, double variance, double largest) {
  if (excess <= 0) return 1;
  if (variance <= 0 || largest <= 0) return 0;
  const double ratio = largest * excess / variance;
  return std::exp(-variance / (largest * largest) * ((1 + ratio) * std::log1p(ratio) - ratio));
}

}  // namespace

Count tokens_in(const Pack& pack) { return std::reduce(pack.documents.begin(), pack.documents.end()); }

Count tokens_in(const PackedStep& step) {
  Count tokens = 0;
  for (const Pack& pack : step | std::views::join) tokens += tokens_in(pack);
  return tokens;
}

double documents_in_step(const Data& data, Count seq_len, int batch) {
  return real(seq_len) * batch / mean_piece(*data.lengths, seq_len);
}

int sampled_steps(const Data& data, Count seq_len, int batch) {
  constexpr double most_documents = 2e6;
  // Two steps are the fewest that show a spread.
  return static_cast<int>(
      std::min<double>(data.steps, std::max(2.0, most_documents / documents_in_step(data, seq_len, batch))));
}

StepDocuments sample_documents(const Data& data, const PackingRules& rules) {
  if (rules.step_documents > 0) return steps_of_equal_counts(data, rules);
  if (!rules.packs_ahead()) return steps_of_equal_tokens(data, rules);
  StepDocuments steps;
  for (const PackedStep& step : steps_packed_ahead(data, rules)) steps.push_back(documents_in(step));
  return steps;
}

std::vector<Count> heaviest_step(const Data& data, const PackingRules& rules) {
  const LengthDistribution& lengths = *data.lengths;
  const Count longest = std::min(lengths.longest(), rules.seq_len);
  std::vector<Count> step = steps_of_equal_counts({data.lengths, 1, 0}, rules).front();
  const double count = real(rules.step_documents);
  const double mean = mean_piece(lengths, rules.seq_len);
  const double variance = std::max(0.0, mean_squared_piece(lengths, rules.seq_len) - mean * mean);
  double tokens = real(std::reduce(step.begin(), step.end()));
  for (Count& length : step) {
    if (chance_of_excess(tokens - count * mean, count * variance, real(longest) - mean) < chance_in_a_run) break;
    tokens += real(longest - std::exchange(length, longest));
  }
  return step;
}

PackedStep pack_step(std::span<const Count> documents, const PackingRules& rules) {
  PackedStep step;
  if (rules.balance == Balance::dynamic_cp) {
    step = pack_for_dynamic_cp(documents, rules);
  } else if (rules.balance == Balance::arrival && rules.packing == Packing::in_order) {
    step = pack_in_order(documents, rules);
  } else {
    step = pack_by_work(documents, rules);
  }
  add_padding(step, rules);
  return step;
}

std::vector<PackedStep> pack_steps(StepDocuments documents, const PackingRules& rules) {
  std::vector<PackedStep> steps(documents.size());
  for_each_in_parallel(steps.size(),
                       [&](std::size_t step) { steps[step] = pack_step(std::exchange(documents[step], {}), rules); });
  return steps;
}

std::vector<PackedStep> sample_steps(const Data& data, const PackingRules& rules) {
  return rules.packs_ahead() ? steps_packed_ahead(data, rules) : pack_steps(sample_documents(data, rules), rules);
}

}  // namespace seqplan
