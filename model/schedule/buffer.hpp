// A tensor on one rank, labelled with what it holds.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "model/workload/dtype.hpp"
#include "model/workload/tokens.hpp"

namespace seqplan {

// `lse` is each row's natural log-sum-exp of its scaled scores: fp32, of width 1.
enum class Role : std::uint8_t { q, k, v, o, lse, d_o, dq, dk, dv };

std::string_view name_of(Role role);
constexpr bool has_kv_heads(Role role) {
  return role == Role::k || role == Role::v || role == Role::dk || role == Role::dv;
}

// The gradients that attention computes. Each is a sum, so two buffers may hold shares of the same cell.
constexpr bool is_summed(Role role) { return role == Role::dq || role == Role::dk || role == Role::dv; }

// Global head numbers. A repeat is a replica, and `blank` is padding.
using Heads = std::vector<int>;

Heads heads_in(Range range);

// A cell is one row of one head: a vector for each sequence of the batch.
// Memory order is [head group][row][batch][head within the group][width].
struct Buffer {
  Role role = Role::q;
  Dtype dtype = Dtype::bf16;
  int width = 1;
  Heads heads;
  Tokens tokens;
  int head_groups = 1;  // above 1 for the destination-major side of an all-to-all
  int slot = -1;        // the allocation that it starts at

  [[nodiscard]] Count heads_per_group() const { return std::ssize(heads) / head_groups; }

  // Vectors from the start of the buffer. `head` indexes `heads`.
  [[nodiscard]] Count vector_index(Count row, Count sequence, Count head, Count batch) const {
    const Count per_group = heads_per_group();
    return ((head / per_group * tokens.size() + row) * batch + sequence) * per_group + head % per_group;
  }
};

using BufferId = int;

// Some rows and heads of a buffer, by index.
struct View {
  BufferId buffer = -1;
  Range rows;
  Range heads;

  [[nodiscard]] Count cells() const { return rows.size() * heads.size(); }
  [[nodiscard]] View with_rows(Range some) const { return {buffer, some, heads}; }
  [[nodiscard]] View with_heads(Range some) const { return {buffer, rows, some}; }
  bool operator==(const View&) const = default;
};

constexpr bool overlaps(const View& a, const View& b) {
  return a.buffer == b.buffer && !overlap(a.rows, b.rows).empty() && !overlap(a.heads, b.heads).empty();
}

// Whether the view is one stretch of memory, as an exchange needs.
bool is_contiguous(const Buffer& buffer, const View& view);

// Stretch `index` of `parts` equal stretches of a contiguous view: a head group if it has several, or else rows.
View part_of(const Buffer& buffer, const View& view, int index, int parts);

}  // namespace seqplan
