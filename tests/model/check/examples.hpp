// Small correct schedules that do not depend on the strategies, and the means to break them.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "model/check/checker.hpp"

namespace seqplan::test {

// 12 tokens, 4 heads and 2 KV heads, no mask, both passes.
Attention small_attention(Passes passes = Passes::both);

// Rank r owns the r-th equal part of the tokens. Each buffer has a slot to itself.
struct Example {
  Attention attention;
  std::vector<Program> programs;

  // The index of the `nth` operation with that name, counted from 0.
  [[nodiscard]] int find(int rank, std::string_view name, int nth = 0) const;
  [[nodiscard]] std::string describe(int rank, std::string_view name, int nth = 0) const;
  Operation& operation(int rank, std::string_view name, int nth = 0);
  Buffer& buffer(int rank, const View& view) { return programs[rank].buffers[view.buffer]; }

  template <class Kind>
  Kind& action(int rank, std::string_view name, int nth = 0) {
    return std::get<Kind>(operation(rank, name, nth).action);
  }

  [[nodiscard]] std::vector<Fault> faults() const { return check(attention, programs); }
  void expect_proved() const;

  // The first fault must be of that kind, and mention each of `phrases`.
  void expect(FaultKind kind, std::initializer_list<std::string> phrases) const;
};

// At step s, rank r holds the KV of rank r - s. Forward: "KV hop", "attend", "merge". Backward: "KV hop again",
// "gradients", "add dQ", "add dK", "add dV", "gradient hop".
Example ring_example(const Attention& attention = small_attention(), int ranks = 3);

// Forward only, on 2 ranks: "pack", "scatter" (Q, K and V), "attend", "return", "unpack".
Example ulysses_example(const Attention& attention = small_attention(Passes::forward));

// On 3 ranks: "gather", "attend", "gradients", "reduce".
Example all_gather_example(const Attention& attention = small_attention());

// Leaves an operation that does nothing, so that no index changes.
void drop(Program& program, int operation);
void repeat(Program& program, int operation);

}  // namespace seqplan::test
