// Everything that one rank does, in the order in which its host issues it.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "model/schedule/operation.hpp"
#include "model/workload/tiles.hpp"

namespace seqplan {

struct Slot {
  Bytes size;
  bool holds_input_or_output = false;
};

struct Program {
  int rank = 0;
  Count batch = 1;
  std::vector<Buffer> buffers;
  std::vector<Slot> slots;
  std::vector<Operation> operations;

  // Q, K, V and dO, filled by their labels before the first operation. Padding is 0.
  std::vector<View> inputs;
  // O, dQ, dK and dV, complete after the last operation. Each has the labels of an input of this rank.
  std::vector<View> outputs;

  // When only the backward pass is asked for, the forward pass still runs before it, off the clock.
  int first_timed = 0;

  [[nodiscard]] const Buffer& buffer(const View& view) const { return buffers[view.buffer]; }
  [[nodiscard]] View whole(BufferId id) const {
    return {id, {0, buffers[id].tokens.size()}, {0, std::ssize(buffers[id].heads)}};
  }
  [[nodiscard]] Bytes bytes(const View& view) const {
    return vector_bytes(buffer(view).dtype, buffer(view).width) * (view.cells() * batch);
  }
  [[nodiscard]] Tokens tokens(const View& view) const { return buffer(view).tokens.slice(view.rows); }
  [[nodiscard]] std::span<const int> heads(const View& view) const;

  // The tiles of an attend, with rows and columns counted from the start of the views.
  [[nodiscard]] std::vector<Tile> tiles(const Mask& mask, const View& q, const View& k) const;

  // "rank 3, operation 12 (forward KV hop)"
  [[nodiscard]] std::string describe(int operation) const;
};

}  // namespace seqplan
