#include "examples.hpp"

#include <doctest/doctest.h>

#include <stdexcept>

#include "model/schedule/builder.hpp"

namespace seqplan::test {
namespace {

using enum Role;

Tokens tokens_of(const Attention& attention, int rank, int ranks) {
  const Range part = part_of(attention.keys(), rank, ranks);
  return {{part.begin, part.size()}};
}

// A builder with the rank's inputs.
struct Rank : ProgramBuilder {
  Rank(const Attention& attention, int rank, int ranks)
      : ProgramBuilder(attention, rank),
        size(ranks),
        queries(input(q)),
        keys(input(k)),
        values(input(v)),
        upstream(attention.passes == Passes::forward ? View{} : input(d_o)) {}

  View shard(Role role, int owner) {
    const int count = has_kv_heads(role) ? attention().kv_heads : attention().heads;
    return buffer(role, attention().dtype, heads_in({0, count}), tokens_of(attention(), (owner + size) % size, size));
  }

  View input(Role role) {
    const View view = shard(role, rank());
    mark_input(view);
    return view;
  }

  Attend attend(const View& some_q, const View& some_k, const View& some_v) {
    const Attend op{some_q, some_k, some_v, buffer_like(some_q, o), buffer_like(some_q, lse)};
    launch("attend", op);
    return op;
  }

  AttendBackward gradients(const Attend& result, const View& some_k, const View& some_v) {
    AttendBackward op{queries, some_k, some_v, result.o, result.lse, upstream};
    op.dq = buffer_like(queries, dq);
    op.dk = buffer_like(some_k, dk);
    op.dv = buffer_like(some_v, dv);
    launch("gradients", op);
    return op;
  }

  // Sends two tensors to the next rank, and receives those of `owner`.
  std::pair<View, View> hop(std::string_view name, std::pair<View, View> held, int owner) {
    const std::pair arriving{shard(role(held.first), owner), shard(role(held.second), owner)};
    const int next = (rank() + 1) % size;
    const int previous = (rank() + size - 1) % size;
    post(name, Stream::ring,
         {.sends = {{held.first, next}, {held.second, next}},
          .receives = {{arriving.first, previous}, {arriving.second, previous}}});
    return arriving;
  }

  int size;
  View queries, keys, values, upstream;
};

Attend ring_forward(Rank& self) {
  Attend result;
  std::pair kv{self.keys, self.values};
  for (int step = 0; step < self.size; ++step) {
    const auto arriving = step + 1 < self.size ? self.hop("KV hop", kv, self.rank() - step - 1) : kv;
    const Attend block = self.attend(self.queries, kv.first, kv.second);
    if (step == 0) result = block;
    if (step > 0) self.launch("merge", Merge{block.o, block.lse, result.o, result.lse});
    kv = arriving;
  }
  return result;
}

void write_ring(Rank& self) {
  const Attend result = ring_forward(self);
  self.mark_output(result.o);
  if (self.attention().passes == Passes::forward) return;

  self.begin_backward();
  const View total_dq = self.copy("zero", {}, self.buffer_like(self.queries, dq));
  std::pair kv{self.keys, self.values};
  std::pair<View, View> passing;
  for (int step = 0; step < self.size; ++step) {
    const auto arriving = step + 1 < self.size ? self.hop("KV hop again", kv, self.rank() - step - 1) : kv;
    const AttendBackward block = self.gradients(result, kv.first, kv.second);
    self.launch("add dQ", Accumulate{block.dq, total_dq});
    if (step > 0) self.launch("add dK", Accumulate{passing.first, block.dk});
    if (step > 0) self.launch("add dV", Accumulate{passing.second, block.dv});
    passing = self.hop("gradient hop", {block.dk, block.dv}, self.rank() - step - 1);
    kv = arriving;
  }
  for (const View& output : {total_dq, passing.first, passing.second}) self.mark_output(output);
}

void write_ulysses(Rank& self) {
  const Group group{0, self.size};
  const Dtype dtype = self.attention().dtype;
  const auto by_rank = [&](const View& shard, Role role) {
    return self.buffer(role, dtype, self.heads(shard), self.tokens(shard), self.size);
  };
  std::vector<std::pair<View, View>> tensors;
  for (const View& input : {self.queries, self.keys, self.values}) {
    const View packed = self.copy("pack", {input}, by_rank(input, self.role(input)));
    const Heads mine = heads_in(part_of(input.heads, self.rank(), self.size));
    tensors.emplace_back(packed, self.buffer(self.role(input), dtype, mine, tokens_of(self.attention(), 0, 1)));
  }
  self.post("scatter", Stream::ulysses, Pattern::all_to_all, group, tensors);
  const Attend result = self.attend(tensors[0].second, tensors[1].second, tensors[2].second);
  const View returned = by_rank(self.queries, o);
  self.post("return", Stream::ulysses, Pattern::all_to_all, group, {{result.o, returned}});
  self.mark_output(self.copy("unpack", {returned}, self.buffer_like(self.queries, o)));
}

void write_all_gather(Rank& self) {
  const Group group{0, self.size};
  const Tokens all = tokens_of(self.attention(), 0, 1);
  const View all_k = self.buffer(k, self.attention().dtype, self.heads(self.keys), all);
  const View all_v = self.buffer_like(all_k, v);
  self.post("gather", Stream::ring, Pattern::all_gather, group, {{self.keys, all_k}, {self.values, all_v}});
  const Attend result = self.attend(self.queries, all_k, all_v);

  self.begin_backward();
  const AttendBackward shares = self.gradients(result, all_k, all_v);
  const View own_dk = self.buffer_like(self.keys, dk);
  const View own_dv = self.buffer_like(self.values, dv);
  self.post("reduce", Stream::ring, Pattern::reduce_scatter, group, {{shares.dk, own_dk}, {shares.dv, own_dv}});
  for (const View& output : {result.o, shares.dq, own_dk, own_dv}) self.mark_output(output);
}

Example example_of(const Attention& attention, int ranks, void (*write)(Rank&)) {
  Example example{attention};
  for (int rank = 0; rank < ranks; ++rank) {
    Rank self(attention, rank, ranks);
    write(self);
    Program& program = example.programs.emplace_back(std::move(self).finish());
    program.slots.clear();
    for (BufferId id = 0; id < std::ssize(program.buffers); ++id) {
      program.buffers[id].slot = id;
      program.slots.push_back({program.bytes(program.whole(id))});
    }
  }
  return example;
}

}  // namespace

Attention small_attention(Passes passes) {
  return {.heads = 4, .kv_heads = 2, .head_dim = 8, .v_head_dim = 8, .passes = passes, .mask = {.length = 12}};
}

int Example::find(int rank, std::string_view name, int nth) const {
  const std::vector<Operation>& operations = programs[rank].operations;
  for (int index = 0; index < std::ssize(operations); ++index) {
    if (operations[index].name == name && nth-- == 0) return index;
  }
  throw std::logic_error("the example has no such operation");
}

std::string Example::describe(int rank, std::string_view name, int nth) const {
  return programs[rank].describe(find(rank, name, nth));
}

Operation& Example::operation(int rank, std::string_view name, int nth) {
  return programs[rank].operations[find(rank, name, nth)];
}

void Example::expect_proved() const {
  for (const Fault& fault : faults()) FAIL_CHECK(fault.message);
}

void Example::expect(FaultKind kind, std::initializer_list<std::string> phrases) const {
  const std::vector<Fault> found = faults();
  REQUIRE(!found.empty());
  const std::string& message = found.front().message;
  INFO(message);
  CHECK(std::string(name_of(found.front().kind)) == std::string(name_of(kind)));
  for (const std::string& phrase : phrases) CHECK_MESSAGE(message.find(phrase) != std::string::npos, phrase);
}

Example ring_example(const Attention& attention, int ranks) { return example_of(attention, ranks, write_ring); }
Example ulysses_example(const Attention& attention) { return example_of(attention, 2, write_ulysses); }
Example all_gather_example(const Attention& attention) { return example_of(attention, 3, write_all_gather); }

void drop(Program& program, int operation) {
  Action& action = program.operations[operation].action;
  if (const auto* exchange = std::get_if<Exchange>(&action)) {
    action = Exchange{.round = exchange->round};
  } else {
    action = Copy{.to = {.buffer = 0}};
  }
}

void repeat(Program& program, int operation) {
  for (Operation& later : program.operations) {
    for (int& wait : later.waits) wait += wait >= operation ? 1 : 0;
  }
  const Operation twin = program.operations[operation];
  program.operations.insert(program.operations.begin() + operation, twin);
}

}  // namespace seqplan::test
