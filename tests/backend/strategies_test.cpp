// Real schedules. The 64 causal tokens make 2,080 pairs, and have 4 query heads and 2 KV heads of 8 values.
#include <doctest/doctest.h>

#include "backend/run.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

RunResult run_with(const Settings& settings) {
  const Schedule schedule = schedule_with(settings);
  return run_on_cpu(schedule.attention, schedule.all_programs());
}

TEST_CASE("Ulysses sends half of each of its four tensors to its one peer") {
  // 32 tokens x (4 + 2 + 2 + 4) heads / 2 is 192 vectors.
  for (const auto& [setting, vector_size] : {std::pair{"workload.dtype=fp32", 32},
                                             {"workload.dtype=bf16", 16},
                                             {"workload.dtype=fp16", 16},
                                             {"ulysses.wire_dtype=fp8", 12}}) {
    const std::string dtype = setting;
    CAPTURE(dtype);
    const RunResult result = run_with({"ulysses.degree=2", dtype});
    const Bytes bytes = Bytes(vector_size) * 192;
    CHECK(result.ok);
    CHECK(result.summary(Pass::forward) == PassSummary{{bytes, bytes, 4160}, 8320});
    CHECK(result.summary(Pass::backward).total_pairs == 8320);
  }
}

TEST_CASE("fp8 on the wire costs a few percent") {
  const RunResult result = run_with({"ulysses.degree=2", "ulysses.wire_dtype=fp8", "workload.pass=forward"});
  CHECK(result.ok);
  CHECK(result.errors.size() == 1);
  CHECK(result.errors.at("o") > 0.02);
  CHECK(result.errors.at("o") < 0.08);
}

TEST_CASE("a zigzag ring passes each KV block on three times, and shares the pairs evenly") {
  const RunResult result = run_with({"ring.degree=4"});
  CHECK(result.ok);
  // 3 hops x 16 tokens x (2 + 2) heads x 32 bytes
  CHECK(result.summary(Pass::forward) == PassSummary{{Bytes(6144), Bytes(6144), 2080}, 8320});
}

TEST_CASE("a hybrid with padding is right in every dtype") {
  for (const char* dtype : {"workload.dtype=fp32", "workload.dtype=fp16", "workload.dtype=bf16"}) {
    const RunResult result = run_with({"ulysses.degree=2", "ring.degree=3", "workload.seq_len=50", dtype});
    CHECK(result.ok);
    CHECK(result.summary(Pass::backward).total_pairs == 1275 * 4);
  }
}

TEST_CASE("a ring without any one of its merges or sums fails, even in bf16") {
  const Schedule schedule = schedule_with({"ring.degree=4", "workload.dtype=bf16"});
  const std::vector<Program> good = schedule.all_programs();
  int planted = 0;
  for (std::size_t index = 0; index < good[1].operations.size(); ++index) {
    const Action& action = good[1].operations[index].action;
    if (!std::holds_alternative<Merge>(action) && !std::holds_alternative<Accumulate>(action)) continue;
    std::vector<Program> programs = good;
    programs[1].operations[index].action = Exchange{};
    CAPTURE(index);
    CHECK_FALSE(run_on_cpu(schedule.attention, programs).ok);
    ++planted;
  }
  CHECK(planted >= 6);
}

}  // namespace
}  // namespace seqplan::test
