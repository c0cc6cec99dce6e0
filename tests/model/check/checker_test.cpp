#include <doctest/doctest.h>
#include <fmt/format.h>

#include <limits>

#include "examples.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

Example example_with(const Settings& settings) {
  const Schedule schedule = schedule_with(settings);
  return {schedule.attention, schedule.all_programs()};
}

TEST_CASE("the strategies' schedules are attention") {
  const std::vector<Settings> layouts{
      {},
      {"ring.degree=4"},
      {"ring.degree=3", "ring.layout=striped"},
      {"ring.degree=4", "ring.layout=contiguous"},
      {"ring.degree=4", "ring.exchange=all-gather"},
      {"ulysses.degree=2", "ulysses.chunks=2"},
      {"ulysses.degree=4"},
      {"ulysses.degree=2", "ring.degree=4"},
  };
  const std::vector<Settings> workloads{
      {}, {"workload.seq_len=61", "workload.batch=2"}, {"mask.window=5"}, {"workload.pass=backward"}};
  for (const Settings& layout : layouts) {
    for (const Settings& workload : workloads) {
      const std::string settings = fmt::format("{}", fmt::join(layout + workload, " "));
      INFO(settings);
      example_with(layout + workload).expect_proved();
    }
  }
}

TEST_CASE("without a mask, a hybrid schedule needs every one of its operations") {
  const Example good = example_with({"ulysses.degree=2", "ring.degree=3", "workload.seq_len=12", "mask.causal=false"});
  const Program& program = good.programs[3];
  for (int index = 0; index < std::ssize(program.operations); ++index) {
    INFO(program.describe(index));
    Example broken = good;
    drop(broken.programs[3], index);
    CHECK(!broken.faults().empty());
  }
}

template <class Number>
void expect_faults_from_wild(Number& field, const Example& example) {
  const Number good = field;
  for (const Number wild : {std::numeric_limits<Number>::min(), Number{-2}, std::numeric_limits<Number>::max()}) {
    field = wild;
    CHECK(!example.faults().empty());
  }
  field = good;
}

void expect_faults_from_wild_exchange(Exchange& exchange, const Example& example) {
  expect_faults_from_wild(exchange.round, example);
  if (exchange.pattern == Pattern::send_receive) {
    expect_faults_from_wild(exchange.sends[0].peer, example);
  } else {
    for (int* field : {&exchange.group.first, &exchange.group.size, &exchange.group.stride}) {
      expect_faults_from_wild(*field, example);
    }
  }
  View& view = exchange.receives[0].view;
  expect_faults_from_wild(view.buffer, example);
  for (Count* field : {&view.rows.begin, &view.rows.end, &view.heads.begin, &view.heads.end}) {
    expect_faults_from_wild(*field, example);
  }
}

TEST_CASE("a wild number anywhere is a fault, not a crash") {
  for (Example example : {ring_example(), ulysses_example(), all_gather_example()}) {
    Program& program = example.programs[1];
    expect_faults_from_wild(program.batch, example);
    expect_faults_from_wild(program.first_timed, example);
    for (Buffer& buffer : program.buffers) {
      for (int* field : {&buffer.width, &buffer.head_groups, &buffer.slot, buffer.heads.data()}) {
        expect_faults_from_wild(*field, example);
      }
    }
    for (Operation& operation : program.operations) {
      for (int& wait : operation.waits) expect_faults_from_wild(wait, example);
      if (auto* exchange = std::get_if<Exchange>(&operation.action))
        expect_faults_from_wild_exchange(*exchange, example);
    }
    example.expect_proved();
  }
}

}  // namespace
}  // namespace seqplan::test
