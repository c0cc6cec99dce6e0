#include <doctest/doctest.h>

#include "examples.hpp"

namespace seqplan::test {
namespace {

TEST_CASE("a removed wait is a race") {
  Example ring = ring_example();
  SUBCASE("a kernel reads what is still arriving") {
    ring.operation(1, "attend", 1).waits.clear();
    ring.expect(FaultKind::race,
                {ring.describe(1, "attend", 1) + ": it reads K", ring.describe(1, "KV hop") + " writes K"});
  }
  SUBCASE("an exchange sends what is still being computed") {
    ring.operation(1, "gradient hop").waits.clear();
    ring.expect(FaultKind::race, {ring.describe(1, "gradient hop"), ring.describe(1, "gradients") + " writes dK"});
  }
}

TEST_CASE("a slot may be reused once its send and its kernel have ended, and no sooner") {
  Example ring = ring_example(small_attention(Passes::forward), 4);
  const auto arrival = [&](int hop) -> Buffer& {
    return ring.buffer(0, ring.action<Exchange>(0, "KV hop", hop).receives[0].view);
  };
  SUBCASE("two hops later") {
    arrival(2).slot = arrival(0).slot;
    ring.expect_proved();
  }
  SUBCASE("two hops later, without waiting for the kernel") {
    arrival(2).slot = arrival(0).slot;
    ring.operation(0, "KV hop", 2).waits.clear();
    ring.expect(FaultKind::race, {ring.describe(0, "KV hop", 2), ring.describe(0, "attend", 1) + " reads K"});
  }
  SUBCASE("in the hop that sends it") {
    arrival(1).slot = arrival(0).slot;
    ring.expect(FaultKind::race, {ring.describe(0, "KV hop", 1), "it also reads K"});
  }
}

TEST_CASE("an operation must not write over what it reads") {
  SUBCASE("a copy within one slot") {
    Example ulysses = ulysses_example();
    const auto& unpack = ulysses.action<Copy>(0, "unpack");
    ulysses.buffer(0, unpack.to).slot = ulysses.buffer(0, unpack.from[0]).slot;
    ulysses.expect(FaultKind::race, {ulysses.describe(0, "unpack"), "it also"});
  }
  SUBCASE("a receive into the send") {
    Example ring = ring_example();
    auto& hop = ring.action<Exchange>(0, "KV hop");
    hop.receives[0].view = hop.sends[0].view;
    ring.expect(FaultKind::race, {ring.describe(0, "KV hop"), "it also"});
  }
}

TEST_CASE("views of one buffer race only where they overlap") {
  Example gather = all_gather_example();
  Program& program = gather.programs[0];
  const View spent = gather.action<Exchange>(0, "reduce").sends[0].view;
  const Operation self_send{
      Exchange{.round = 2, .sends = {{spent.with_rows({0, 2}), 0}}, .receives = {{spent.with_rows({2, 4}), 0}}},
      "shift", Pass::backward, Stream::ring};
  const auto clear_beside_shift = [&](Range rows) {
    program.operations.push_back(self_send);
    program.operations.push_back(
        {Copy{.to = spent.with_rows(rows)}, "clear", Pass::backward, Stream::compute, {gather.find(0, "reduce")}});
  };
  SUBCASE("apart") {
    clear_beside_shift({4, 12});
    gather.expect_proved();
  }
  SUBCASE("one row in common") {
    clear_beside_shift({3, 12});
    gather.expect(FaultKind::race, {gather.describe(0, "clear"), gather.describe(0, "shift")});
  }
}

}  // namespace
}  // namespace seqplan::test
