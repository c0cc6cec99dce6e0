#include <doctest/doctest.h>

#include "examples.hpp"

namespace seqplan::test {
namespace {

// Each call is a subcase: a breakage, under the words with which the checker must explain it.
struct Breakages {
  std::string reason;

  template <class Breakage>
  void operator()(const char* phrase, const Breakage& breakage) {
    SUBCASE(phrase) {
      breakage();
      reason = phrase;
    }
  }
};

TEST_CASE("a malformed kernel is named") {
  Example ring = ring_example();
  Operation& operation = ring.operation(1, "attend", 1);
  auto& attend = std::get<Attend>(operation.action);
  Breakages when;
  when("no buffer 999", [&] { attend.k.buffer = 999; });
  when("no buffer -1", [&] { attend.lse = {}; });
  when("rows [0, 5)", [&] { attend.k.rows.end = 5; });
  when("rows [3, 1)", [&] { attend.k.rows = {3, 1}; });
  when("heads [-1, 4)", [&] { attend.q.heads.begin = -1; });
  when("is V, where K is needed", [&] { std::swap(attend.k, attend.v); });
  when("differ in shape", [&] { attend.v.rows.end = 3; });
  when("cannot share 0 KV heads", [&] { attend.k.heads = attend.v.heads = {}; });
  when("3 query heads cannot share 2", [&] { attend.q.heads = attend.o.heads = attend.lse.heads = {0, 3}; });
  when("on the ring stream", [&] { operation.stream = Stream::ring; });
  when("waits for operation 3", [&] { operation.waits = {3}; });
  when("waits for operation -1", [&] { operation.waits = {-1}; });
  ring.expect(FaultKind::malformed, {"rank 1, operation 3 (forward attend)", when.reason});
}

TEST_CASE("a malformed buffer is named") {
  Example ring = ring_example();
  Buffer& queries = ring.programs[2].buffers[0];
  Breakages when;
  when("no slot -1", [&] { queries.slot = -1; });
  when("no slot 999", [&] { queries.slot = 999; });
  // 4 rows x 4 heads x 8 elements x 2 bytes
  when("do not fit the 256 bytes", [&] { queries.dtype = Dtype::fp32; });
  when("do not fit", [&] { queries.tokens = {TokenRun::padding(Count{1} << 62)}; });
  when("width is 4", [&] { queries.width = 4; });
  when("do not make 0 groups", [&] { queries.head_groups = 0; });
  when("do not make 3 groups", [&] { queries.head_groups = 3; });
  when("has head 4", [&] { queries.heads.back() = 4; });
  when("from 9 by 1 are not in [0, 12)", [&] { queries.tokens = {{9, 4}}; });
  when("from 8 by 0", [&] { queries.tokens = {{8, 4, 0}}; });
  ring.expect(FaultKind::malformed, {"rank 2, buffer 0", when.reason});
}

TEST_CASE("a malformed exchange is named") {
  Example gather = all_gather_example();
  Operation& operation = gather.operation(1, "reduce");
  auto& reduce = std::get<Exchange>(operation.action);
  Breakages when;
  when("not contiguous", [&] { reduce.sends[0].view.heads = {0, 1}; });
  when("does not divide into 3 parts", [&] { reduce.sends[0].view.rows = {0, 11}; });
  when("no group of 4 ranks", [&] { reduce.group.size = 4; });
  when("no group of 3 ranks from 0 by 0", [&] { reduce.group.stride = 0; });
  when("not in its group", [&] { reduce.group = {0, 2, 2}; });
  when("2 sends for 1 receives", [&] { reduce.receives.pop_back(); });
  when("K cannot be summed", [&] { reduce.sends[0].view = gather.action<Attend>(1, "attend").k; });
  when("no rank -1", [&] { reduce.pattern = Pattern::send_receive; });
  when("its round is 0", [&] { reduce.round = 0; });
  when("on the compute stream", [&] { operation.stream = Stream::compute; });
  gather.expect(FaultKind::malformed, {gather.describe(1, "reduce"), when.reason});
}

TEST_CASE("programs must come in rank order, with inputs and outputs in range") {
  Example ring = ring_example();
  SUBCASE("order") {
    std::swap(ring.programs[1], ring.programs[2]);
    ring.expect(FaultKind::malformed, {"rank 1: its program is that of rank 2"});
  }
  SUBCASE("an input") {
    ring.programs[0].inputs[0].rows.end = 5;
    ring.expect(FaultKind::malformed, {"rank 0, inputs", "outside buffer 0"});
  }
  SUBCASE("an output") {
    ring.programs[0].outputs[0] = ring.programs[0].inputs[0];
    ring.expect(FaultKind::malformed, {"rank 0, outputs", "is Q"});
  }
}

TEST_CASE("the faults stop after a handful") {
  Example ring = ring_example();
  for (Buffer& buffer : ring.programs[0].buffers) buffer.slot = -1;
  CHECK(ring.faults().size() == 8);
}

}  // namespace
}  // namespace seqplan::test
