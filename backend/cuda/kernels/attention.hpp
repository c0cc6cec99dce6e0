// Naive attention, for tiles that are not worth a cuDNN plan or that cuDNN cannot take, and as a reference on the GPU.
// Like a cuDNN call, a launch writes only the rows and columns of its tiles.
#pragma once

#include "backend/cuda/kernels/device_view.hpp"

namespace seqplan::cuda {

// As Range, for device code.
struct Stretch {
  Count begin = 0;
  Count end = 0;

  [[nodiscard]] SEQPLAN_HOST_DEVICE Stretch within(Count least, Count past_most) const {
    return {begin > least ? begin : least, end < past_most ? end : past_most};
  }
};

struct DeviceTile {
  Stretch rows, columns, diagonals;

  [[nodiscard]] SEQPLAN_HOST_DEVICE Stretch columns_of(Count row) const {
    return columns.within(row + diagonals.begin, row + diagonals.end);
  }
  [[nodiscard]] SEQPLAN_HOST_DEVICE Stretch rows_of(Count column) const {
    return rows.within(column - diagonals.end + 1, column - diagonals.begin + 1);
  }
};

// They ascend in both rows and columns, and share neither.
struct DeviceTiles {
  const DeviceTile* tiles = nullptr;
  int count = 0;

  // The tile that has the row or column, or -1.
  [[nodiscard]] SEQPLAN_HOST_DEVICE int find(Count index, bool is_column) const {
    for (int low = 0, high = count; low < high;) {
      const int middle = (low + high) / 2;
      const Stretch side = is_column ? tiles[middle].columns : tiles[middle].rows;
      if (index < side.begin) {
        high = middle;
      } else if (index >= side.end) {
        low = middle + 1;
      } else {
        return middle;
      }
    }
    return -1;
  }
};

// Moves the log-sum-exp between our layout and cuDNN's, where each tile or each sequence is one of a batch.
struct StatsKernel {
  DeviceView lse;
  DeviceTiles tiles;
  float* stats = nullptr;
  Count queries = 0;
  bool to_stats = false;

  [[nodiscard]] Grid grid() const { return lse.grid(1); }
  SEQPLAN_HOST_DEVICE void operator()(Count row, int index) const {
    const int tile = tiles.find(row, false);
    if (tile < 0) return;
    const Item item = lse.item(index, 1);
    const Count in_batch = Count{tile} * lse.batch + item.sequence;
    float& stat = stats[(in_batch * lse.heads + item.head) * queries + row - tiles.tiles[tile].rows.begin];
    if (to_stats) {
      stat = lse.number(lse.at(row, item));
    } else {
      lse.set_number(lse.at(row, item), stat);
    }
  }
};

// The part of an output vector that one thread sums in its registers. Each such thread computes the scores again.
class Strip {
 public:
  static constexpr int size = 4 * piece_size;

  SEQPLAN_HOST_DEVICE explicit Strip(int part) : first_(part * pieces) {}

  // sum = kept * sum + factor * vector
  SEQPLAN_HOST_DEVICE void add(const DeviceView& view, const std::byte* vector, float factor, float kept = 1) {
    for (int p = 0; p < pieces; ++p) {
      if (first_ + p >= view.parts()) continue;
      const Piece piece = view.load(vector, first_ + p);
      for (int i = 0; i < piece_size; ++i) sums_[p][i] = kept * sums_[p][i] + factor * piece[i];
    }
  }

  SEQPLAN_HOST_DEVICE void store(const DeviceView& view, std::byte* vector, float factor) {
    for (int p = 0; p < pieces; ++p) {
      for (int i = 0; i < piece_size; ++i) sums_[p][i] *= factor;
      if (first_ + p < view.parts()) view.store(vector, first_ + p, sums_[p]);
    }
  }

 private:
  static constexpr int pieces = size / piece_size;
  int first_;
  Array<Piece, pieces> sums_{};
};

SEQPLAN_HOST_DEVICE inline float dot(const DeviceView& a, const std::byte* in_a, const DeviceView& b,
                                     const std::byte* in_b) {
  float sum = 0;
  for (int part = 0; part < a.parts(); ++part) {
    const Piece x = a.load(in_a, part);
    const Piece y = b.load(in_b, part);
    for (int i = 0; i < piece_size; ++i) sum += x[i] * y[i];
  }
  return sum;
}

struct NaiveForward {
  DeviceView q, k, v, o, lse;
  DeviceTiles tiles;
  float scale = 1;

  [[nodiscard]] SEQPLAN_HOST_DEVICE int group() const { return q.heads / k.heads; }
  [[nodiscard]] SEQPLAN_HOST_DEVICE float score(Count row, Count column, Item query) const {
    return scale * dot(q, q.at(row, query), k, k.at(column, query.sequence, query.head / group()));
  }

  [[nodiscard]] Grid grid() const { return o.grid(o.parts(Strip::size)); }
  SEQPLAN_HOST_DEVICE void operator()(Count row, int index) const {
    const int tile = tiles.find(row, false);
    if (tile < 0) return;
    const Item item = o.item(index, o.parts(Strip::size));
    const Stretch columns = tiles.tiles[tile].columns_of(row);
    Strip sum(item.part);
    float top = -INFINITY;
    float total = 0;
    for (Count column = columns.begin; column < columns.end; ++column) {
      const float own = score(row, column, item);
      const float new_top = std::fmax(top, own);
      const float kept = std::exp(top - new_top);
      const float weight = std::exp(own - new_top);
      sum.add(v, v.at(column, item.sequence, item.head / group()), weight, kept);
      total = kept * total + weight;
      top = new_top;
    }
    sum.store(o, o.at(row, item), 1 / total);
    if (item.part == 0) lse.set_number(lse.at(row, item), top + std::log(total));
  }
};

// One launch for each gradient.
struct NaiveBackward {
  enum class Of : std::uint8_t { q, k, v };

  NaiveForward forward;
  DeviceView d_o;
  DeviceView gradient;
  Of of = Of::q;

  // The softmax weight for dV, and else the gradient of the score.
  [[nodiscard]] SEQPLAN_HOST_DEVICE float factor(Count row, Count column, Item query) const {
    const NaiveForward& f = forward;
    const float p = std::exp(f.score(row, column, query) - f.lse.number(f.lse.at(row, query)));
    if (of == Of::v) return p;
    const std::byte* own = d_o.at(row, query);
    const float dp = dot(d_o, own, f.v, f.v.at(column, query.sequence, query.head / f.group()));
    return f.scale * p * (dp - dot(d_o, own, f.o, f.o.at(row, query)));
  }

  [[nodiscard]] Grid grid() const { return gradient.grid(gradient.parts(Strip::size)); }
  SEQPLAN_HOST_DEVICE void operator()(Count own, int index) const {
    const bool of_key = of != Of::q;
    const int tile = forward.tiles.find(own, of_key);
    if (tile < 0) return;
    const Item item = gradient.item(index, gradient.parts(Strip::size));
    const Stretch others = of_key ? forward.tiles.tiles[tile].rows_of(own) : forward.tiles.tiles[tile].columns_of(own);
    const int group = forward.group();
    const DeviceView& of_queries = of == Of::k ? forward.q : d_o;
    const DeviceView& terms = of_key ? of_queries : forward.k;
    Strip sum(item.part);
    for (Count other = others.begin; other < others.end; ++other) {
      for (int member = 0; member < (of_key ? group : 1); ++member) {
        const Item query{item.sequence, of_key ? item.head * group + member : item.head, 0};
        sum.add(terms, terms.at(other, item.sequence, of_key ? query.head : item.head / group),
                factor(of_key ? other : own, of_key ? own : other, query));
      }
    }
    sum.store(gradient, gradient.at(own, item), 1);
  }
};

}  // namespace seqplan::cuda
