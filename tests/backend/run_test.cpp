// A schedule written out here, so that each test can break it in a known place.
#include "backend/run.hpp"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>

#include "backend/executor.hpp"
#include "model/schedule/builder.hpp"

namespace seqplan {
namespace {

// Each rank keeps its share of the queries, gathers all keys and values, and gets its share of their gradients back.
Program gathering_program(const Attention& attention, int rank, int ranks) {
  ProgramBuilder builder(attention, rank);
  const auto share = [&](Role role) {
    const Shape shape = shape_of(role, attention);
    const Range own = part_of(shape.tokens, rank, ranks);
    return builder.buffer(role, attention.dtype, heads_in({0, shape.heads}), {{own.begin, own.size()}});
  };
  const auto whole = [&](Role role) {
    return builder.buffer(role, attention.dtype, heads_in({0, attention.kv_heads}), {{0, attention.keys().size()}});
  };
  const View k = share(Role::k);
  const View v = share(Role::v);
  const View q = share(Role::q);
  const View d_o = share(Role::d_o);
  for (const View& input : {q, k, v, d_o}) builder.mark_input(input);

  const Attend forward{q, whole(Role::k), whole(Role::v), share(Role::o), builder.buffer_like(q, Role::lse)};
  builder.post("gather", Stream::ring, Pattern::all_gather, {.size = ranks}, {{k, forward.k}, {v, forward.v}});
  builder.launch("attend", forward);

  builder.begin_backward();
  const AttendBackward backward{q,   forward.k,       forward.v,       forward.o,      forward.lse,
                                d_o, share(Role::dq), whole(Role::dk), whole(Role::dv)};
  const View dk = share(Role::dk);
  const View dv = share(Role::dv);
  builder.launch("attend", backward);
  builder.post("scatter", Stream::ring, Pattern::reduce_scatter, {.size = ranks},
               {{backward.dk, dk}, {backward.dv, dv}});
  for (const View& output : {forward.o, backward.dq, dk, dv}) builder.mark_output(output);
  return std::move(builder).finish();
}

std::vector<Program> gathering(const Attention& attention, int ranks) {
  return Schedule{.ranks = ranks, .program = [&](int rank) { return gathering_program(attention, rank, ranks); }}
      .all_programs();
}

Attention small(Dtype dtype = Dtype::fp32) {
  return {.batch = 2,
          .heads = 4,
          .kv_heads = 2,
          .head_dim = 8,
          .v_head_dim = 5,
          .dtype = dtype,
          .mask = {.length = 12, .causal = true}};
}

bool errors_are_finite(const RunResult& result) {
  return std::ranges::all_of(result.errors, [](const auto& error) { return std::isfinite(error.second); });
}

TEST_CASE("a run counts its bytes and pairs, and returns whole tensors") {
  const RunResult result = run_on_cpu(small(), gathering(small(), 3));
  CHECK(result.ok);
  CHECK(result.tolerance == 1e-5);
  CHECK(result.time > Seconds(0));
  // To 2 peers: 4 tokens x 2 sequences x 2 heads x (8 + 5) x 4 bytes. The last rank has 9 + 10 + 11 + 12 of 78 pairs.
  const PassSummary expected{{Bytes(1664), Bytes(1664), Count{42} * 8}, Count{78} * 8};
  CHECK(result.summary(Pass::forward) == expected);
  CHECK(result.summary(Pass::backward) == expected);
  CHECK(result.errors.size() == 4);
  CHECK(result.tensors.size() == 8);
  CHECK(result.tensors.at("do").values.size() == 2 * 12 * 4 * 5);
  CHECK(result.tensors.at("dk").values.size() == 2 * 12 * 2 * 8);
  CHECK(result.tensors.at("q").values == run_on_cpu(small(), gathering(small(), 1)).tensors.at("q").values);
}

TEST_CASE("the forward pass before a timed backward pass is not counted") {
  Attention attention = small();
  attention.passes = Passes::backward;
  const RunResult result = run_on_cpu(attention, gathering(attention, 3));
  CHECK(result.ok);
  CHECK(result.summary(Pass::forward) == PassSummary{});
  CHECK(result.summary(Pass::backward).total_pairs == 78 * 8);
}

TEST_CASE("narrow dtypes really round, within their tolerance") {
  for (const auto& [dtype, roundoff] : {std::pair{Dtype::fp16, 0x1p-11}, {Dtype::bf16, 0x1p-8}}) {
    const RunResult result = run_on_cpu(small(dtype), gathering(small(dtype), 4));
    CHECK(result.ok);
    CHECK(result.tolerance < 6 * roundoff);
    CHECK(result.errors.at("o") > roundoff / 8);
    CHECK(result.errors.at("o") < roundoff);
  }
}

TEST_CASE("the kernels follow any mask across blocks of scores") {
  Attention attention{.heads = 2, .head_dim = 4, .v_head_dim = 3, .dtype = Dtype::fp32, .mask = {.length = 540}};
  Mask& mask = attention.mask;
  SUBCASE("full") {}
  SUBCASE("causal over cached tokens") {
    mask.causal = true;
    attention.cached_tokens = 130;
  }
  SUBCASE("window and text") {
    mask.window = 70;
    mask.text_tokens = 6;
  }
  SUBCASE("documents") { mask.document_ends = {1, 200, 203, 540}; }
  SUBCASE("tiles that share rows and columns, and rows without keys") { mask.tables = {{"101", "000", "110"}}; }
  const RunResult result = run_on_cpu(attention, gathering(attention, 2));
  CHECK(result.ok);
  CHECK(result.summary(Pass::forward).total_pairs == attention.total_pairs());
  CHECK(result.summary(Pass::backward).total_pairs == attention.total_pairs());
}

TEST_CASE("gradients that are exactly zero still have a finite error") {
  Attention attention = small();
  SUBCASE("one token") { attention.mask.length = 1; }
  SUBCASE("window 1") { attention.mask.window = 1; }
  SUBCASE("nothing visible") { attention.mask.tables = {{"0"}}; }
  const RunResult result = run_on_cpu(attention, gathering(attention, 1));
  CHECK(result.ok);
  CHECK(errors_are_finite(result));
}

TEST_CASE("planted bugs fail the run") {
  std::vector<Program> programs = gathering(small(Dtype::bf16), 3);
  Program& program = programs[2];
  std::string failure = "error of";
  SUBCASE("keys left out") { std::get<Attend>(program.operations[1].action).k.rows.end = 9; }
  SUBCASE("shares from the wrong tokens") { program.buffers[program.inputs[1].buffer].tokens = {{7, 4}}; }
  SUBCASE("one of two copies is wrong") {
    // Rank 2's dQ again, but labelled as the tokens of rank 1, which has them right.
    const View dq = program.outputs[1];
    program.buffers.push_back(program.buffer(dq));
    program.buffers.back().tokens = {{4, 4}};
    program.outputs.push_back(program.whole(static_cast<BufferId>(program.buffers.size() - 1)));
  }
  SUBCASE("a row that nobody returns") {
    --program.outputs[0].rows.end;
    failure = "O has 8 vectors that no rank returns";
  }
  SUBCASE("an input that is never filled") {
    program.inputs.pop_back();
    failure = "NaN";
  }
  const RunResult result = run_on_cpu(small(Dtype::bf16), programs);
  REQUIRE_FALSE(result.ok);
  CHECK(result.failures.front().find(failure) != std::string::npos);
  CHECK(errors_are_finite(result));
}

TEST_CASE("a run that cannot end throws, and names the operation") {
  std::vector<Program> programs = gathering(small(), 2);
  Program& program = programs[1];
  std::string message;
  SUBCASE("a missing exchange") {
    program.operations.pop_back();
    message = "rank 0, operation 3 (backward scatter): deadlock: it waits for rank 1";
  }
  SUBCASE("messages of different sizes") {
    std::get<Exchange>(program.operations[0].action).receives[0].view.rows.end = 10;
    message = "rank 1, operation 0 (forward gather): it expects 640 bytes, but rank";
  }
  SUBCASE("a view outside its buffer") {
    std::get<Attend>(program.operations[1].action).o.rows.end = 7;
    message = "rank 1, operation 1 (forward attend): a view reaches outside its buffer";
  }
  SUBCASE("a slot that cannot be allocated") {
    program.slots[0].size = Bytes(-1);
    message = "rank 1, while allocating";
  }
  CHECK_THROWS_WITH_AS(run_on_cpu(small(), programs), doctest::Contains(message.c_str()), ExecutionError);
}

TEST_CASE("the memory estimate covers the slots, the tensors and the reference") {
  const Attention attention{.head_dim = 64, .v_head_dim = 64, .dtype = Dtype::fp32, .mask = {.length = 1 << 20}};
  // In tensors of 256 MiB: 12 on the rank, 4 inputs, 4 results, a reference of 8 and the kernel's 2 sums.
  const double tensors = cpu_run_memory(attention, gathering(attention, 1)) / Bytes(Count{1} << 28);
  CHECK(tensors > 28);
  CHECK(tensors < 31);
}

}  // namespace
}  // namespace seqplan
