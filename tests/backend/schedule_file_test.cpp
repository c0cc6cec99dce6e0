#include "backend/files/schedule_file.hpp"

#include <doctest/doctest.h>

#include "backend/files/result_file.hpp"
#include "backend/run.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

WholeSchedule whole(const Settings& settings) {
  const Schedule schedule = schedule_with(settings);
  return {schedule.attention, schedule.all_programs()};
}

TEST_CASE("a schedule that was read back computes the same bits, and keeps its waits and slots") {
  for (const Settings& settings : std::vector<Settings>{
           {"ulysses.degree=3", "ulysses.uneven_heads=pad", "ulysses.wire_dtype=fp8", "ring.degree=2", "mask.window=9"},
           {"ring.degree=4", "ring.inner=2", "ring.layout=striped", "mask.documents=[20,44]", "workload.pass=backward"},
           {"ring.degree=2", "ring.exchange=all-gather", "mask.pattern=ultraattn-star", "workload.text_tokens=5"},
           {"ring.degree=3", "ring.per_document=true", "mask.documents=[20,1,11,3,29]"},
           {"ring.degree=3", "ring.layout=ptrr", "ring.block=5", "ring.exchange=all-gather", "mask.documents=[20,44]"},
           {"ring.degree=3", "ring.exchange=pass-q", "workload.pass=forward", "workload.cached_tokens=7"}}) {
    const WholeSchedule written = whole(settings);
    const WholeSchedule read = parse_schedule(schedule_text(written, ""), "file");
    const RunResult result = run_on_cpu(read.attention, read.programs);
    CHECK(result.ok);
    CHECK(result.errors == run_on_cpu(written.attention, written.programs).errors);

    const Program& before = written.programs.back();
    const Program& after = read.programs.back();
    CHECK(after.first_timed == before.first_timed);
    CHECK(std::ranges::equal(before.slots, after.slots, {}, &Slot::size, &Slot::size));
    CHECK(std::ranges::equal(before.operations, after.operations, [](const Operation& a, const Operation& b) {
      return a.waits == b.waits && a.stream == b.stream && a.pass == b.pass && a.name == b.name;
    }));
  }
}

TEST_CASE("a file that is not a schedule of this version is refused with its line and the cause") {
  const std::string good = schedule_text(whole({"ring.degree=2"}), "");
  const auto refusal = [](const std::string& text) { return refusal_by([&] { parse_schedule(text, "file"); }); };
  const auto with = [&](const std::string& part, const std::string& other) {
    return refusal(std::string(good).replace(good.find(part), part.size(), other));
  };
  CHECK(refusal(good) == "accepted");
  CHECK(refusal("") == Mentions{"file: it is empty"});
  CHECK(refusal("[model]\nheads = 8\n") == Mentions{"file:1: this is not a schedule"});
  CHECK(refusal(good.substr(0, good.size() - 9)) == Mentions{"file:3: the line is not JSON, or is cut short"});
  CHECK(with(R"("seqplan_schedule":1)", R"("seqplan_schedule":2)") ==
        Mentions{"has format 2, but this program reads format 1"});
  CHECK(with(R"("ranks":2)", R"("ranks":3)") == Mentions{"its header has 3 ranks, but it has lines for 2"});
  CHECK(with(R"("slots":)", R"("slot":)") == Mentions{"file:2: slots: it is missing"});
  CHECK(with(R"("dtype":"fp32")", R"("dtype":"fp64")") == Mentions{R"(dtype: "fp64" is none of)"});
  CHECK(with(R"("length":64)", R"("length":1e30)") == Mentions{"length: 1e+30 is not a whole number"});
  // A GPU would write outside its memory, or wait for what never comes.
  CHECK(with(R"("inputs":[[0,0,)", R"("inputs":[[0,99,)") == Mentions{"rank 0"});
  CHECK(with(R"("waits":[])", R"("waits":[40])") == Mentions{"rank 0, operation 0"});
}

TEST_CASE("a result survives the trip from seqplan-gpu") {
  const WholeSchedule schedule = whole({"ring.degree=2"});
  RunResult sent = run_on_cpu(schedule.attention, schedule.programs, 0, 3);
  sent.add_error(Role::o, 0.5, 0, 0);
  sent.host_time = Seconds(1e-4);
  const RunResult received = parse_run_result(to_line(sent));
  CHECK_FALSE(received.ok);
  CHECK(received.failures == sent.failures);
  CHECK(received.errors == sent.errors);
  CHECK(received.times == sent.times);
  CHECK(received.host_time == Seconds(1e-4));
  CHECK(received.spans == sent.spans);
  CHECK(received.passes == sent.passes);
  CHECK_THROWS_WITH(parse_run_result(R"({"format":2})"), doctest::Contains("another version"));
}

}  // namespace
}  // namespace seqplan::test
