// Steps over a dataset: who waits for whom, and what the sample says.
#include "sim/step/dataset.hpp"

#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "sim/predict.hpp"
#include "sim/step/estimate.hpp"
#include "sim/step/stragglers.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/packed_job.hpp"

namespace seqplan::test {
namespace {

Prediction over_long_tail(const Settings& more) {
  return predict(scenario_with(packed_job(Settings{long_tail(), "ring.degree=2", "parallel.dp=4"} + more)),
                 Engine::analytical);
}

// Two replicas on one rank each. A forward pass has a layer of 1 s for each pair, and one of 1 s for each token.
struct TwoReplicas {
  SegmentTime second{.layer = Seconds(1)};
  PackSample sample{.representatives = {{nullptr, {1, 1, 1}, 0}}};

  // Each micro-batch has the tokens and pairs of the first replica, and then those of the second.
  UnevenSteps with(const std::vector<std::array<double, 4>>& micro_batches, Count lockstep, int stages = 1) {
    sample.steps = {{}};
    for (const auto& [tokens, pairs, other_tokens, other_pairs] : micro_batches)
      sample.steps[0].push_back({{nullptr, {1, tokens, pairs}, 0}, {nullptr, {1, other_tokens, other_pairs}, 0}});
    UnevenSteps steps{sample, std::vector<ScalableStage>(1), std::vector<std::size_t>(stages), {stages}, 2, lockstep};
    for (const Place place : places_in(sample))
      steps.kinds[0].window(Pass::forward, place) = {{{1, Seconds(1), &second}, {1, Seconds(), &second}}};
    return steps;
  }
};

TEST_CASE("replicas in lockstep wait in every layer, and the others once a step") {
  TwoReplicas two;
  const std::vector<std::array<double, 4>> batches{{1, 5, 2, 1}, {1, 1, 1, 3}};
  // (5 + 2) + (3 + 1), against the slower of 6 + 2 and 3 + 4.
  CHECK(two.with(batches, 2).run(two.sample.steps[0]).value() == about(11));
  UnevenSteps apart = two.with(batches, 1);
  CHECK(apart.run(two.sample.steps[0]).value() == about(8));
  CHECK(apart.run_evenly(two.sample.steps[0]).value() == about(7.5));
}

TEST_CASE("a long micro-batch holds up every stage of a pipeline") {
  TwoReplicas two;
  UnevenSteps steps = two.with({{1, 0, 1, 0}, {1, 9, 1, 0}, {1, 0, 1, 0}}, 1, 2);
  // The first replica's passes take 1, 10 and 1 s. The second stage starts the long one at 11 s.
  CHECK(steps.run(two.sample.steps[0]).value() == about(11 + 10 + 1));
}

TEST_CASE("a small pack is no quicker than the weights' gather beside it") {
  TwoReplicas two;
  two.second.zero = Seconds(3);
  UnevenSteps steps = two.with({{1, 4, 2, 1}}, 2);
  CHECK(steps.run(two.sample.steps[0]).value() == about(4 + 3));
}

TEST_CASE("FSDP and expert parallelism put replicas in lockstep") {
  const auto lockstep = [](const Settings& more) {
    return ranks_in_lockstep(scenario_with(packed_job(Settings{long_tail(), "ring.degree=2", "parallel.dp=4"} + more)));
  };
  CHECK(lockstep({"parallel.zero=1"}) == 2);
  CHECK(lockstep({"parallel.zero=3"}) == 8);
  CHECK(lockstep({"parallel.zero=3", "parallel.zero_group=4"}) == 4);
  CHECK(lockstep({"parallel.zero=3", "parallel.pp=2", "cluster.nodes=2"}) == 2);
  CHECK(lockstep({"model.experts=8", "model.active_experts=2", "model.expert_ffn=1024", "parallel.ep=4"}) == 4);
  CHECK(lockstep({"data.balance=dynamic-cp"}) == 8);
}

TEST_CASE("equal lengths take as long as mask.document_length") {
  const std::vector<Settings> layouts{
      {"ring.degree=4", "parallel.dp=2"},
      {"ring.degree=2", "parallel.dp=4", "parallel.zero=3", "data.balance=balanced"},
      {"ulysses.degree=2", "parallel.pp=2", "parallel.dp=2", "parallel.virtual_stages=2"},
      {"ring.degree=4", "parallel.tp=2", "software.preset=megatron"},
      {"ring.degree=4", "parallel.dp=2", "workload.batch=2", "workload.kind=attention"},
      {"ring.degree=4", "parallel.dp=2", "ring.per_document=true", "workload.kind=attention"},
  };
  for (const Settings& layout : layouts) {
    CAPTURE(layout.back());
    Settings plain = layout;
    std::erase(plain, "data.balance=balanced");
    const Prediction masked =
        predict(scenario_with(packed_job(plain + Settings{"mask.document_length=8192"})), Engine::analytical);
    const Prediction sampled =
        predict(scenario_with(packed_job(layout + Settings{"data.lengths=[8192]"})), Engine::analytical);
    CHECK(sampled.time().value() == about(masked.time().value(), 0.01));
    CHECK(real(sampled.memory.peak.value()) == about(real(masked.memory.peak.value()), 0.01));
    CHECK(sampled.floor.value() == about(masked.floor.value()));
    CHECK(sampled.tokens_per_s == about(masked.tokens_per_s, 0.01));
    CHECK(sampled.steps.value().straggler_share == 0);
    CHECK(sampled.steps.value().p95.value() == about(sampled.time().value()));
  }
}

TEST_CASE("in kind attention, a ring that cuts the whole pack does not cut across packs") {
  const auto time_with = [](const char* documents) {
    return estimate(scenario_with(packed_job({documents, "ring.degree=4", "workload.kind=attention"}))).time.value();
  };
  // Eight calls have more launches than one.
  CHECK(time_with("data.lengths=[8192]") == about(time_with("mask.document_length=8192"), 0.03));
}

TEST_CASE("a dozen representatives give the time that timing every pack does") {
  for (const Settings& layout : std::vector<Settings>{{"parallel.zero=3", "ring.per_document=true"},
                                                      {"ring.exchange=all-gather", "ring.per_document=false"},
                                                      {"parallel.pp=2", "cluster.nodes=2", "data.balance=balanced"},
                                                      {"data.balance=dynamic-cp"}}) {
    CAPTURE(layout.back());
    const Scenario scenario =
        scenario_with(packed_job(Settings{long_tail(), "ring.degree=2", "parallel.dp=4", "data.steps=6"} + layout));
    CHECK(time_dataset(scenario, Engine::analytical).mean.time.value() ==
          about(time_dataset(scenario, Engine::analytical, 1000).mean.time.value(), 0.02));
  }
}

TEST_CASE("long-tailed lengths lose time to stragglers, which balancing wins back") {
  const Prediction once = over_long_tail({"workload.batch=16", "parallel.zero=1"});
  const Prediction each_layer = over_long_tail({"workload.batch=16", "parallel.zero=3"});
  const Prediction balanced = over_long_tail({"workload.batch=16", "parallel.zero=1", "data.balance=balanced"});
  CHECK(each_layer.steps.value().straggler_share > once.steps.value().straggler_share);
  CHECK(balanced.steps.value().straggler_share < once.steps.value().straggler_share);
  CHECK(balanced.time() < once.time());
  CHECK(once.steps.value().median < once.steps.value().p95);
  CHECK(once.floor < once.time() * (1 - once.steps.value().straggler_share));
  CHECK(once.tokens_per_s * once.time().value() == about(16 * 65536, 0.01));
}

TEST_CASE("a batch of documents has the slow steps that its long documents give it") {
  // Megatron takes two documents, and each is long once in three. So one step in nine has two long ones, which is over
  // the 5%, four have one, and four have none. Each fits a micro-batch of its own.
  const auto over = [](const char* lengths, const char* batch) {
    return time_dataset(scenario_with(packed_job({lengths, batch, "software.preset=megatron", "data.steps=900"})),
                        Engine::analytical);
  };
  const DatasetTime mixed = over("data.lengths=[16384, 16384, 65536]", "workload.batch=1");
  const Seconds two_long = over("data.lengths=[65536]", "workload.batch=2").mean.time;
  CHECK(mixed.spread.p95.value() == about(two_long.value(), 0.01));
  CHECK(mixed.spread.tokens == about(65536));
}

TEST_CASE("a note says where a whole number of documents misses the batch's tokens") {
  const auto notes = [](const char* lengths) {
    const Settings job = packed_job({lengths, "software.preset=megatron", "parallel.dp=8", "data.steps=2"});
    return fmt::to_string(fmt::join(texts_of(predict(scenario_with(job), Engine::analytical).notes), " "));
  };
  // Eight packs hold 10.67 documents of 48k.
  CHECK(notes("data.lengths=[49152]") == Mentions{"has 8 with DP 8. So a mean step has 25.0% fewer tokens"});
  CHECK(notes("data.lengths=[8192]") != Mentions{"whole documents"});
}

TEST_CASE("padding each document costs its share of the tokens") {
  // Documents of 9 tokens are padded to 16, and attention is next to nothing.
  const Prediction result = predict(
      scenario_with(packed_job({"data.lengths=[9]", "workload.seq_len=4096", "ring.degree=8", "ring.per_document=true",
                                "software.preset=ideal", "intranode.bandwidth=100000 GB/s", "data.steps=2"})),
      Engine::analytical);
  CHECK(result.steps.value().padding_share == about(7.0 / 16, 0.03));
}

TEST_CASE("the seed decides the sample, and fewer steps widen the range") {
  const Prediction few = over_long_tail({"data.steps=3"});
  const Prediction many = over_long_tail({"data.steps=200"});
  CHECK(over_long_tail({"data.steps=3"}).time() == few.time());
  CHECK(over_long_tail({"data.steps=3", "data.seed=1"}).time() != few.time());
  CHECK(few.range.length() / few.time() > many.range.length() / many.time());
}

TEST_CASE("the memory is that of a full budget, though no sampled pack fills it") {
  const auto peak = [](const Settings& more) {
    return real(memory_of(scenario_with(packed_job(Settings{"parallel.dp=8"} + more))).peak.value());
  };
  // Each sampled step gives a replica 33 or 34 documents, in two micro-batches. A run also meets one of 65,536.
  CHECK(peak({"data.lengths=[[1990, 1000000000], 65536]", "data.balance=balanced", "data.steps=2"}) >=
        peak({"mask.document_length=65536"}) * 0.9999);
  // verl gives a replica two documents, and a run meets a step in which both are long.
  const Settings verl{"software.preset=verl", "data.token_budget=128k", "data.steps=2"};
  CHECK(peak(verl + Settings{"data.lengths=[[32768, 999], 65536]"}) ==
        about(peak(verl + Settings{"data.lengths=[65536]", "workload.batch=16"}), 0.01));
  // No two of these fit a pack.
  CHECK(peak({"data.lengths=[40000]", "data.steps=2"}) == about(peak({"workload.seq_len=40000"})));
}

TEST_CASE("a pipeline's memory is that of a step which no small sample has") {
  const auto peak = [](const Settings& more) {
    return memory_of(scenario_with(packed_job(Settings{"data.lengths=[[1024, 127], 65536]", "workload.batch=1",
                                                       "software.preset=megatron", "parallel.pp=4"} +
                                              more)))
        .peak;
  };
  // A step of 43 documents has three long ones once in 215, and then four micro-batches.
  CHECK(peak({"data.steps=2"}) >= peak({"data.steps=2000"}));
  CHECK(peak({"data.steps=2"}) == peak({"data.steps=2", "data.seed=1"}));
}

TEST_CASE("the sampling error is small where a loader has only cut the longest documents") {
  const DatasetTime timed = time_dataset(
      scenario_with(packed_job({long_tail(), "software.packing=concatenated", "parallel.dp=8"})), Engine::analytical);
  CHECK(timed.spread.error < timed.mean.time * 0.05);
}

TEST_CASE("the sampling error covers documents that are too rare for the sample") {
  const auto over = [](const std::string& lengths) {
    return time_dataset(scenario_with(packed_job({lengths, "workload.batch=1", "data.steps=2"})), Engine::analytical);
  };
  // One step in a hundred is a single document, and the two that are sampled are not.
  const DatasetTime rare = over("data.lengths=[[8192, 792], 65536]");
  const Seconds usual = over("data.lengths=[8192]").mean.time;
  REQUIRE(rare.mean.time == usual);
  const Seconds missed = (over("data.lengths=[65536]").mean.time - usual) / 100.0;
  CHECK(rare.spread.error > missed);
  CHECK(rare.spread.error < missed * 2.0);
}

TEST_CASE("a pinned token budget cannot change the tokens of a step") {
  const auto with_budget = [](const std::string& budget) {
    return scenario_with(packed_job({long_tail(), "software.packing=concatenated", "parallel.dp=2", budget}));
  };
  CHECK_THROWS_WITH(with_budget("data.token_budget=100000"), doctest::Contains("divides 262,144"));
  CHECK(time_dataset(with_budget("data.token_budget=131072"), Engine::analytical).spread.tokens == about(8 * 65536));
}

}  // namespace
}  // namespace seqplan::test
