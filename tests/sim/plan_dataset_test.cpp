#include <doctest/doctest.h>
#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <optional>

#include "model/scenario/data_rules.hpp"
#include "model/scenario/load.hpp"
#include "sim/planner/extremes.hpp"
#include "sim/step/estimate.hpp"
#include "sim/step/pack_work.hpp"
#include "tests/support/packed_job.hpp"

namespace seqplan::test {
namespace {

TEST_CASE("the mean pack has the dataset's documents and pairs") {
  // A pack of 12 holds two of 1 and one of 10 on average, and then the short ones are equal as it is.
  const Scenario job = scenario_with({"data.lengths=[1, 1, 10]", "workload.seq_len=12"});
  CHECK(MeanPack(job).in(job).mask.documents == std::vector<Count>{10, 1, 1});
  const Scenario two = scenario_with({"data.lengths=[1, 1, 10]", "workload.seq_len=12", "data.token_budget=24"});
  CHECK(MeanPack(two).in(two).mask.documents == std::vector<Count>{10, 10, 1, 1, 1, 1});
}

TEST_CASE("a plan over a dataset is within 3% of a brute force, and says what balancing saves") {
  const Settings job = packed_job({long_tail(), "data.steps=16", "parallel.pp=1", "parallel.tp=1", "parallel.zero=1",
                                   "training.recompute=none", "ulysses.degree=1", "ring.exchange=p2p"});
  double best = std::numeric_limits<double>::infinity();
  for (const int ring : {1, 2, 4, 8}) {
    for (const char* balance : {"arrival", "balanced", "dynamic-cp"}) {
      for (int micro_batch = 1; micro_batch <= ring; micro_batch *= 2) {
        const auto [time, memory, bubble] = estimate(
            scenario_with(job + Settings{fmt::format("ring.degree={}", ring), fmt::format("parallel.dp={}", 8 / ring),
                                         fmt::format("data.balance={}", balance),
                                         fmt::format("training.micro_batch={}", micro_batch)}));
        if (memory.leaves_reserve()) best = std::min(best, time.value());
      }
    }
  }
  const Planning planning = plan(open_scenario_with(job), Goal{}, std::nullopt);
  const Plan& first = planning.plans.at(0);
  CHECK(first.result.time().value() < best * 1.03);
  CHECK_FALSE(planning.exhaustive);
  CHECK(first.other_balance.has_value());

  Scenario again = open_scenario_with(job);
  assign(again, first.settings);
  CHECK(predict(again, first.result.engine).time() == first.result.time());
}

TEST_CASE("the search sees that a step's last, nearly empty micro-batch gathers the weights too") {
  // Many layouts under ZeRO 3 would beat the pipeline if their steps never spilled into a second micro-batch.
  const Settings job{"model.preset=llama-3.1-8b", "cluster.preset=dgx-h100", "workload.kind=training",
                     "software.preset=megatron",  "data.lengths=[5000]",     "data.steps=2",
                     "workload.seq_len=32k",      "workload.batch=3",        "cluster.nodes=3",
                     "data.balance=arrival"};
  const auto rate_of = [](const Settings& settings) {
    return plan(open_scenario_with(settings), Goal{}, std::nullopt).first().result.tokens_per_s;
  };
  CHECK(rate_of(job) >= 0.999 * rate_of(job + Settings{"parallel.pp=3"}));
}

TEST_CASE("arrival order is weighed against the balancing that the framework has") {
  const Settings job =
      packed_job({long_tail(), "data.steps=4", "software.preset=megatron", "data.balance=arrival", "parallel.dp=4"});
  const auto other_of = [&](const std::string& layout) {
    return plan(open_scenario_with(job + Settings{layout}), Goal{}, std::nullopt).first().other_balance;
  };
  CHECK(other_of("ring.degree=2").value().balance == Balance::dynamic_cp);
  // Its dynamic groups are rings.
  CHECK_FALSE(other_of("ulysses.degree=2").has_value());
}

TEST_CASE("seqplan.torch is planned without a chunked loss, which it does not have") {
  const Settings job = {"model.preset=llama-3.1-8b", "workload.kind=training", "workload.seq_len=128k",
                        "software.preset=seqplan-torch", "parallel.tp=1"};
  CHECK(plan(open_scenario_with(job), Goal{}, std::nullopt).plans.at(0).scenario.training.logits == Logits::full);
}

TEST_CASE("balancing is weighed within the best plan's framework") {
  Settings job = packed_job(
      {long_tail(), "data.steps=4", "ulysses.degree=1", "ring.degree=1", "parallel.dp=8", "model.preset=llama-3.1-8b"});
  std::erase(job, "software.preset=seqplan");
  const Planning planning = plan(open_scenario_with(job), Goal{}, std::nullopt);
  const Plan& first = planning.plans.at(0);
  for (const Plan& each : planning.plans) {
    if (each.scenario.software.preset != first.scenario.software.preset)
      CHECK(each.result.time() != first.other_balance.value().time);
  }
}

TEST_CASE("the fewest GPUs for a dataset meet the time limit over the sampled steps") {
  const Scenario job = open_scenario_with(packed_job({long_tail(), "data.steps=8", "software.preset=megatron"}));
  const Seconds limit = plan(job, Goal{}, std::nullopt).first().result.time() * 1.5;
  const Planning fewest = plan_fewest_gpus(job, {.max_time = limit}, {});
  CHECK(fewest.plans.at(0).result.time() <= limit);
  CHECK(fewest.plans.at(0).result.gpus <= 8);
}

TEST_CASE("a time limit is on the step as it is, which may have fewer tokens than the batch") {
  // Eight documents of 48k are a quarter short of eight packs, whether they are counted or each fills a pack.
  for (const Settings& loader : {Settings{"software.preset=megatron"}, {"software.packing=next-fit"}}) {
    CAPTURE(loader.front());
    const Scenario job = open_scenario_with(
        packed_job(loader + Settings{"data.lengths=[49152]", "data.steps=2", "parallel.dp=8", "data.balance=arrival"}));
    const Seconds best = plan(job, Goal{}, std::nullopt).first().result.time();
    CHECK_FALSE(plan(job, {.max_time = best * 1.1}, std::nullopt).plans.empty());
    CHECK(plan_fewest_gpus(job, {.max_time = best * 1.1}, {}).plans.at(0).result.gpus == 8);
  }
}

TEST_CASE("the token budget may be a part of a pack, where the documents are short") {
  // A pack of 512k tokens would not fit a GPU without recomputation.
  const Settings job = packed_job({"data.lengths=[1000, 4096]", "data.steps=2", "workload.seq_len=512k",
                                   "software.preset=megatron", "parallel.dp=8", "training.recompute=none"});
  const Plan best = plan(open_scenario_with(job), Goal{}, std::nullopt).plans.at(0);
  CHECK(token_budget(best.scenario) <= Count{128} * 1024);
  Scenario again = open_scenario_with(job);
  assign(again, best.settings);
  CHECK(predict(again, best.result.engine).time() == best.result.time());
}

TEST_CASE("the longest pack of a dataset fits as one micro-batch") {
  const Settings job = packed_job({"data.lengths=[4096]", "data.steps=2", "software.preset=megatron", "parallel.dp=8",
                                   "training.recompute=none", "data.balance=arrival"});
  const Scenario longest = plan_longest_sequence(open_scenario_with(job), Goal{}, {}).plans.at(0).scenario;
  CHECK(token_budget(longest) == longest.workload.seq_len);
}

TEST_CASE("a layout that just meets the time limit is found, though its estimate misses it") {
  for (const char* lengths :
       {"data.lengths=[900, 3000, 20000]", "data.lengths=[30000, 50000]", "data.lengths=[8192]"}) {
    const Scenario job = open_scenario_with(packed_job({lengths, "data.steps=8", "software.preset=torchtitan"}));
    const Seconds best = plan(job, Goal{}, std::nullopt).first().result.time();
    CHECK(plan(job, {.max_time = best * 1.0001}, std::nullopt).plans.at(0).result.time() == best);
    CHECK(plan(job, {.max_time = best / 2.0}, std::nullopt).nearest_miss.value().result.time() == best);
  }
}

TEST_CASE("balancing is weighed on the documents as the loader has cut them") {
  const Settings job =
      packed_job({long_tail(), "workload.batch=32", "data.steps=8", "software.preset=torchtitan", "parallel.dp=8"});
  const Plan best = plan(open_scenario_with(job), Goal{}, std::nullopt).plans.at(0);
  REQUIRE(best.result.steps.value().straggler_share > 0.1);
  CHECK(best.other_balance.value().time < best.result.time());
}

}  // namespace
}  // namespace seqplan::test
