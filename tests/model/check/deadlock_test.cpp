#include <doctest/doctest.h>

#include "examples.hpp"

namespace seqplan::test {
namespace {

// Splits the rank's only hop into an exchange that sends and one that receives.
void ungroup(Example& example, int rank, bool sends_first) {
  Program& program = example.programs[rank];
  const int index = example.find(rank, "KV hop");
  repeat(program, index);
  auto& first = std::get<Exchange>(program.operations[index].action);
  auto& second = std::get<Exchange>(program.operations[index + 1].action);
  (sends_first ? first : second).receives.clear();
  (sends_first ? second : first).sends.clear();
  ++second.round;
}

TEST_CASE("two ranks that both send first deadlock, unless one of them receives first") {
  Example pair = ring_example(small_attention(Passes::forward), 2);
  ungroup(pair, 0, true);
  SUBCASE("both send first") {
    ungroup(pair, 1, true);
    pair.expect(FaultKind::deadlock, {pair.describe(0, "KV hop", 0), pair.describe(0, "KV hop", 1),
                                      pair.describe(1, "KV hop", 0), pair.describe(1, "KV hop", 1)});
    CHECK(pair.faults().front().message.find("one operation at a time") == std::string::npos);
  }
  SUBCASE("one receives first") {
    ungroup(pair, 1, false);
    pair.expect_proved();
  }
}

TEST_CASE("a message to the rank itself deadlocks when its receive is in a later exchange") {
  Example alone = ring_example(small_attention(), 1);
  repeat(alone.programs[0], alone.find(0, "gradient hop"));
  alone.action<Exchange>(0, "gradient hop", 0).receives.clear();
  alone.action<Exchange>(0, "gradient hop", 1).sends.clear();
  ++alone.action<Exchange>(0, "gradient hop", 1).round;
  alone.expect(FaultKind::deadlock, {alone.describe(0, "gradient hop", 0), alone.describe(0, "gradient hop", 1)});
}

TEST_CASE("ranks must issue their channels in the same order, though streams alone would not need it") {
  Example pair = ring_example(small_attention(Passes::forward), 2);
  const auto post = [&](int rank, std::string_view name, Stream channel) {
    const Message nothing{{.buffer = 0}, 1 - rank};
    pair.programs[rank].operations.push_back(
        {Exchange{.sends = {nothing}, .receives = {nothing}}, name, Pass::forward, channel});
  };
  post(0, "inner", Stream::ulysses);
  post(0, "outer", Stream::outer_ring);
  SUBCASE("the same order") {
    post(1, "inner", Stream::ulysses);
    post(1, "outer", Stream::outer_ring);
    pair.expect_proved();
  }
  SUBCASE("different orders") {
    post(1, "outer", Stream::outer_ring);
    post(1, "inner", Stream::ulysses);
    pair.expect(FaultKind::deadlock, {"one operation at a time", pair.describe(0, "inner"), pair.describe(0, "outer"),
                                      pair.describe(1, "inner"), pair.describe(1, "outer")});
  }
}

}  // namespace
}  // namespace seqplan::test
