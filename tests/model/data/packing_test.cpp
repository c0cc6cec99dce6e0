// scripts/frameworks/check_packing.py holds the packers against the frameworks' own.
#include "model/data/packing.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <memory>
#include <numeric>
#include <ranges>

#include "model/data/differencing.hpp"
#include "model/data/lengths.hpp"
#include "model/scenario/data_rules.hpp"
#include "model/scenario/launch_of.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/random.hpp"

namespace seqplan::test {
namespace {

using Lengths = std::vector<Count>;

// Micro-batches with | between them. A group of several ranks has their number after a colon.
std::string step_as_text(const PackedStep& step) {
  std::vector<std::string> words;
  for (const std::vector<Pack>& micro_batch : step) {
    if (!words.empty()) words.emplace_back("|");
    for (const Pack& pack : micro_batch) {
      words.push_back(fmt::format("[{}]", fmt::join(pack.documents, " ")));
      if (pack.ranks > 1) words.back() += fmt::format(":{}", pack.ranks);
      if (pack.padding > 0) words.back() += fmt::format("+{}", pack.padding);
    }
  }
  return fmt::to_string(fmt::join(words, " "));
}

std::string packed(const Lengths& documents, const PackingRules& rules) {
  return step_as_text(pack_step(documents, rules));
}

Data dataset_of(Lengths lengths, int steps, int seed = 0) {
  return {std::make_shared<const LengthDistribution>(LengthDistribution::of(std::move(lengths))), steps, seed};
}

TEST_CASE("in order, the last packs give up documents until every replica has as many") {
  const Lengths documents{4, 5, 3, 3, 3, 8, 2};
  CHECK(packed(documents, {.dp = 2, .token_budget = 10}) == "[4 5] [3 3 3] | [8] [2]");
  CHECK(packed(documents, {.dp = 2, .token_budget = 10, .micro_batch_multiple = 3}) == "[4 5] [3] | [8] [2] | [3] [3]");
  CHECK(packed({4}, {.dp = 2, .token_budget = 10}) == "[4] []");
}

TEST_CASE("a document's padding takes from the budget, and what the layout does not need is the pack's padding") {
  CHECK(packed({5, 1, 1}, {.cp = 2, .token_budget = 6, .document_multiple = 4, .layout_multiple = 4}) ==
        "[5 1]:2 | [1]:2");
  CHECK(packed({5, 1, 1}, {.cp = 2, .token_budget = 6, .document_multiple = 4}) == "[5 1]:2+6 | [1]:2+3");
}

TEST_CASE("differencing splits 4, 5, 6, 7 and 8 into 16 and 14, as in the textbooks") {
  const std::vector<Weighted> items{{4, 0}, {5, 1}, {6, 2}, {7, 3}, {8, 4}};
  CHECK(split_by_differencing(items, 2, false) == std::vector{0, 0, 1, 0, 1});
}

TEST_CASE("balancing deals equal counts to the replicas, and adds micro-batches until all are within the budget") {
  CHECK(packed({90, 80, 10, 30}, {.balance = Balance::balanced, .dp = 2, .token_budget = 200}) == "[30 80] [10 90]");
  // Two micro-batches would hold the 195 tokens, but one of them would get two of the long documents.
  CHECK(packed({60, 59, 58, 18}, {.balance = Balance::balanced, .token_budget = 100}) == "[59] | [18 58] | [60]");
}

TEST_CASE("dynamic groups are those that megatron-core 0.21.0 forms") {
  CHECK(packed({300, 7000, 900, 2000, 100, 3000, 500, 1500},
               {.balance = Balance::dynamic_cp, .dp = 4, .token_budget = 2048}) ==
        "[7000 900 100]:4 | [3000 300]:2 [2000] [1500 500]");
}

TEST_CASE("dynamic groups grow to take the idle ranks, or become one where no size fits") {
  CHECK(packed({8, 8}, {.balance = Balance::dynamic_cp, .dp = 4, .token_budget = 8}) == "[8]:2 [8]:2");
  // Six ranks form groups of 1, 2 or 6.
  CHECK(packed({16, 16}, {.balance = Balance::dynamic_cp, .dp = 6, .token_budget = 8}) == "[16 16]:6");
}

TEST_CASE("a loader that packs ahead gives `batch` packs, and cuts a document or pads the pack") {
  const Data data = dataset_of({4}, 2);
  PackingRules rules{.packing = Packing::concatenated, .seq_len = 10, .batch = 2, .dp = 2, .token_budget = 10};
  CHECK(step_as_text(sample_steps(data, rules).back()) == "[4 4 2] [2 4 4]");
  rules.pads_packs = true;
  for (const Packing packing : {Packing::next_fit, Packing::first_fit, Packing::best_fit, Packing::worst_fit}) {
    rules.packing = packing;
    CHECK(step_as_text(sample_steps(data, rules).back()) == "[4 4]+2 [4 4]+2");
  }
}

TEST_CASE("a long document is split, and a document belongs to the step in which its midpoint falls") {
  // The pieces end at 10, 20, 23, 33, 43, 46 and 56, and the steps at 20, 40 and 60.
  CHECK(sample_documents(dataset_of({23}, 3), {.seq_len = 10, .batch = 2}) ==
        std::vector<Lengths>{{10, 10}, {3, 10, 10}, {3, 10}});
}

TEST_CASE("the documents follow the distribution") {
  const Data data{
      std::make_shared<const LengthDistribution>(std::vector<LengthDistribution::Bin>{{1, 4, 3}, {9, 9, 1}}), 1, 0};
  const Lengths documents = sample_documents(data, {.seq_len = 400'000}).front();
  for (const Count length : {1, 2, 3, 4})
    CHECK(real(std::ranges::count(documents, length)) / real(std::ssize(documents)) == about(3.0 / 16, 0.03));
  CHECK(real(std::ranges::count(documents, 9)) / real(std::ssize(documents)) == about(0.25, 0.03));
}

TEST_CASE("a batch of documents has as many in every step, and an epoch's share of each length") {
  const PackingRules rules{.seq_len = 10, .batch = 2, .step_documents = 4};
  // A document of 23 is split into 10, 10 and 3 before the shuffle, so the 24 pieces are 12 of 10, 6 of 3 and 6 of 5.
  const StepDocuments steps = sample_documents(dataset_of({23, 5}, 6), rules);
  const auto pieces = steps | std::views::join;
  CHECK(std::ranges::all_of(steps, [](const Lengths& step) { return step.size() == 4; }));
  CHECK(std::ranges::count(pieces, 10) == 12);
  CHECK(std::ranges::count(pieces, 3) == 6);
  CHECK(std::ranges::count(pieces, 5) == 6);
  CHECK(steps != sample_documents(dataset_of({23, 5}, 6, 1), rules));

  // Each length of a bin is as likely: 1 to 4 come three times in sixteen, and 9 four times.
  const Data binned{
      std::make_shared<const LengthDistribution>(std::vector<LengthDistribution::Bin>{{1, 4, 3}, {9, 9, 1}}), 4, 0};
  const StepDocuments of_bins = sample_documents(binned, rules);
  for (const Count length : {1, 2, 3, 4, 9})
    CHECK(std::ranges::count(of_bins | std::views::join, length) == (length == 9 ? 4 : 3));
}

TEST_CASE("the tokens of a batch of documents vary as a sum of independent lengths does") {
  // A length has the mean 0.9 x 1 + 0.1 x 101 = 11 and the variance 0.09 x 100^2 = 900.
  const Data data = dataset_of({1, 1, 1, 1, 1, 1, 1, 1, 1, 101}, 4000);
  double sum = 0;
  double squares = 0;
  for (const Lengths& step : sample_documents(data, {.seq_len = 275, .step_documents = 25})) {
    const double off = real(std::reduce(step.begin(), step.end()) - Count{25} * 11);
    sum += off;
    squares += off * off;
  }
  CHECK(sum == 0);
  CHECK(squares / 4000 == about(25 * 900, 0.07));
}

TEST_CASE("the pieces' mean square counts whole packs and rests") {
  // 23 is 10, 10 and 3, and 20 is 10 and 10.
  CHECK(mean_squared_piece(LengthDistribution::of({23, 20, 5}), 10) == about((4 * 100 + 9 + 25) / 6.0));
  // 9 to 12 are 9, 10, 10 and 1, and 10 and 2.
  CHECK(mean_squared_piece(LengthDistribution({{9, 12, 4}}), 10) == about((81 + 3 * 100 + 1 + 4) / 6.0));
}

TEST_CASE("the heaviest step has as many long documents as one step in 100,000") {
  const auto long_documents = [](int seed) {
    const Data data = dataset_of({1, 1, 1, 1, 1, 1, 1, 1, 1, 101}, 4, seed);
    return std::ranges::count(heaviest_step(data, {.seq_len = 1100, .step_documents = 100}), 101);
  };
  // Of 100 draws with a chance of 0.1, 25 or more come with a chance of 1.3e-5, and 29 or more with one of 9.4e-8.
  CHECK(long_documents(0) >= 25);
  CHECK(long_documents(0) < 29);
  CHECK(long_documents(1) == long_documents(0));
  CHECK(heaviest_step(dataset_of({7}, 4), {.seq_len = 21, .step_documents = 3}) == Lengths{7, 7, 7});
}

Data random_dataset() {
  Lengths lengths(between(1, 12));
  for (Count& length : lengths) length = between(1, one_in(3) ? 700 : 40);
  return dataset_of(lengths, between(1, 4), between(0, 1000));
}

PackingRules random_packing_rules() {
  PackingRules rules{.balance = static_cast<Balance>(between(0, 2)),
                     .packing = static_cast<Packing>(between(0, one_in(10) ? 6 : 3)),
                     .seq_len = between(16, 300),
                     .dp = between(1, 6),
                     .cp = between(1, 4),
                     .micro_batch_multiple = between(1, 3)};
  rules.batch = rules.dp * between(1, 3);
  const Count ranks = Count{rules.cp} * (rules.balance == Balance::dynamic_cp ? rules.dp : 1);
  if (rules.packing == Packing::in_order && one_in(2)) rules.document_multiple = 2 * ranks;
  rules.token_budget = round_up(rules.seq_len, 2 * ranks) / ranks + between(0, 100);
  if (!rules.packs_ahead() && one_in(2)) rules.step_documents = Count{rules.dp} * between(1, 20);
  return rules;
}

// Returns the step's documents, having checked each pack.
Lengths checked_documents(const PackedStep& step, const PackingRules& rules) {
  expect(std::ssize(step) % rules.micro_batch_multiple == 0, "the micro-batches cannot be interleaved");
  Lengths documents;
  for (const std::vector<Pack>& micro_batch : step) {
    int ranks = 0;
    for (const Pack& pack : micro_batch) {
      ranks += pack.ranks;
      Count tokens = 0;
      for (const Count length : pack.documents) tokens += round_up(length, rules.document_multiple);
      expect(tokens <= rules.token_budget * pack.ranks, "a pack is over the budget: " + step_as_text(step));
      documents.insert(documents.end(), pack.documents.begin(), pack.documents.end());
    }
    expect(ranks == rules.dp * rules.cp, "the groups do not take all ranks: " + step_as_text(step));
  }
  return documents;
}

TEST_CASE("every token is placed once, within the budget, and the same seed gives the same steps") {
  CHECK(counterexample(400, [] {
          const Data data = random_dataset();
          const PackingRules rules = random_packing_rules();
          const std::vector<PackedStep> steps = sample_steps(data, rules);
          const std::vector<Lengths> arrived = sample_documents(data, rules);
          expect(std::ssize(steps) == data.steps && steps == sample_steps(data, rules), "the steps differ");
          Count tokens = 0;
          for (const std::size_t step : std::views::iota(std::size_t{0}, steps.size())) {
            const Lengths placed = checked_documents(steps[step], rules);
            expect(std::ranges::is_permutation(placed, arrived[step]), "a document is lost or placed twice");
            expect(placed.empty() || std::ranges::max(placed) <= rules.seq_len, "a document is longer than a pack");
            tokens += std::reduce(placed.begin(), placed.end());
          }
          const Count off = tokens - rules.seq_len * rules.batch * data.steps;
          const bool counts_tokens = !rules.packs_ahead() && rules.step_documents == 0;
          expect(!counts_tokens || 2 * std::abs(off) <= rules.seq_len, "the steps' tokens drift");
        }) == "");
}

TEST_CASE("every layout and balance gets the same documents, and another seed gives others") {
  const auto documents = [](const Settings& more) {
    const Scenario scenario = scenario_with(Settings{"data.lengths=[3, 9, 30, 100]", "workload.batch=4"} + more);
    return sample_documents(scenario.data, packing_rules(scenario));
  };
  CHECK(documents({}) == documents({"parallel.dp=2", "ring.degree=2", "data.balance=dynamic-cp"}));
  CHECK(documents({}) == documents({"data.lengths=[100, 9, 3, 30]", "data.balance=balanced"}));
  CHECK(documents({}) != documents({"data.seed=1"}));
}

Settings dataset_job(const Settings& more) {
  return llama_64k() + Settings{"model.preset=llama-3.1-8b",
                                "workload.kind=training",
                                "workload.batch=8",
                                "parallel.dp=2",
                                "ring.degree=2",
                                "data.lengths=[1000, 3000]",
                                "software.preset=megatron"} +
         more;
}

TEST_CASE("Megatron's loader pads each document for the largest group that may get it") {
  CHECK(packing_rules(scenario_with(dataset_job({"parallel.tp=2"}))).document_multiple == 2 * 2 * 2);
  const PackingRules dynamic = packing_rules(scenario_with(dataset_job({"parallel.tp=2", "data.balance=dynamic-cp"})));
  CHECK(dynamic.document_multiple == 2 * 2 * 2 * 2);
  CHECK(dynamic.token_budget == 32 * 1024);
  CHECK(token_budget(scenario_with(dataset_job({"training.micro_batch=2"}))) == 64 * 1024);
  CHECK(token_budget(scenario_with(dataset_job({"data.token_budget=2020", "workload.linear_dtype=fp8"}))) == 2016);
}

TEST_CASE("a dataset's launch counts the batch in documents, and has the budget") {
  const auto words = [](const Settings& more) {
    const Launch launch = launch_of(scenario_with(dataset_job(more)));
    return fmt::format("{} {} {}", launch.usage, fmt::join(launch.args, " "), fmt::join(launch.notes, " "));
  };
  // 8 x 65,536 tokens are 262.1 documents of 2,000.
  CHECK(words({}) == Mentions{"--global-batch-size 262 --micro-batch-size 1"});
  CHECK(words({}) == Mentions{"dp_balanced --max-seqlen-per-dp-cp-rank 32768"});
  CHECK(words({}) != Mentions{"Split documents"});
  CHECK(words({"workload.seq_len=2k"}) == Mentions{"Split documents of over 2048 tokens first"});
  CHECK(words({"data.balance=dynamic-cp", "data.token_budget=1k"}) == Mentions{"--seq-length 4096"});
  const Settings verl{"software.preset=verl", "ring.degree=1", "model.repository=some/model"};
  CHECK(words(verl) == Mentions{"python3 -m verl.trainer.sft_trainer_ray"});
  CHECK(words(verl + Settings{"data.balance=arrival"}) == Mentions{"torchrun"});
}

TEST_CASE("the sampled steps have the launch's batch, where the framework counts it in documents") {
  const auto counted_batch = [](const Settings& more) {
    return packing_rules(scenario_with(dataset_job(more))).step_documents;
  };
  CHECK(counted_batch({}) == 262);
  CHECK(counted_batch({"data.balance=dynamic-cp", "software.preset=megatron-bridge"}) == 262);
  CHECK(counted_batch({"software.preset=verl", "ring.degree=1", "parallel.dp=8"}) == 264);
  // Then every step has documents enough for a whole number of rounds of the pipeline.
  CHECK(counted_batch({"parallel.pp=4", "parallel.virtual_stages=2", "cluster.nodes=2"}) == 264);
  CHECK(counted_batch({"software.packing=concatenated"}) == 0);
  CHECK(counted_batch({"software.preset=seqplan"}) == 0);
  CHECK(counted_batch({"workload.kind=attention"}) == 0);
}

TEST_CASE("the keys of a dataset are refused where they mean nothing, with what would work") {
  CHECK(refusal_of({"data.seed=1"}) == Mentions{"data.seed: this does nothing without a dataset; give data.lengths"});
  CHECK(refusal_of({"data.balance=balanced"}) == Mentions{"data.balance: this does nothing"});
  CHECK(refusal_of({"data.balance=auto"}) == "accepted");
  for (const auto& [setting, message] : std::vector<std::pair<std::string, std::string>>{
           {"workload.kind=prefill", "kind prefill packs no documents"},
           {"mask.document_length=1k", "leave mask.document_length out"},
           {"mask.pattern=ultraattn-star", "leave mask.pattern out"},
           {"workload.text_tokens=8", "leave workload.text_tokens out"},
           {"data.token_budget=1499",
            "of 3,000 tokens, does not fit 2 ranks with 1,499 tokens each; set "
            "data.token_budget to 1500 or more"},
           {"workload.batch=262144", "a step would hold about 8,589,935 documents, and the most is 4,194,304"},
       }) {
    CHECK(refusal_of(dataset_job({setting})) == Mentions{message});
  }
  CHECK(refusal_of(dataset_job({"data.token_budget=1500"})) == "accepted");
  CHECK(refusal_of(dataset_job({"data.token_budget=8k", "training.micro_batch=2"})) == Mentions{"leave one out"});
  CHECK(refusal_of(dataset_job({"data.balance=dynamic-cp", "ulysses.degree=2"})) == Mentions{"plain rings"});
  // Even with a ring of one, dynamic groups run the p2p ring.
  CHECK(refusal_of(dataset_job({"data.balance=dynamic-cp", "ring.degree=1", "mask.window=1k"})) ==
        Mentions{"no sliding window in its p2p ring"});
}

TEST_CASE("notes say how many tokens lie in split documents, and when fewer steps are sampled") {
  const auto notes = [](const Settings& more) {
    return fmt::to_string(fmt::join(texts_of(scenario_with(dataset_job(more)).notes), " "));
  };
  CHECK(notes({"workload.seq_len=2k"}) == Mentions{"They are 50% of the documents, and hold 75"});
  // Two million documents are 7.6 steps of 262,144.
  CHECK(notes({"workload.batch=8000"}) == Mentions{"about 262,144 documents, so only 7 steps are sampled"});
  CHECK(notes({}) != Mentions{"documents"});
}

}  // namespace
}  // namespace seqplan::test
