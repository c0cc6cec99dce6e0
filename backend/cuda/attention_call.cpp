#include "backend/cuda/attention_call.hpp"

#include <algorithm>
#include <cmath>

namespace seqplan::cuda {
namespace {

Range side_of(const Tile& tile, int index) { return operand::has_keys(index) ? tile.columns : tile.rows; }

DeviceTiles upload(const std::vector<Tile>& tiles, Tables& tables) {
  std::vector<DeviceTile> plain(tiles.size());
  std::ranges::transform(tiles, plain.begin(), [](const Tile& tile) {
    const auto stretch = [](Range range) { return Stretch{range.begin, range.end}; };
    return DeviceTile{stretch(tile.rows), stretch(tile.columns), stretch(tile.diagonals)};
  });
  return {tables.add(plain), static_cast<int>(plain.size())};
}

std::vector<std::int32_t> lengths_of(const TileCall& call, Count batch, int index) {
  const auto length = [&](const Tile& tile) { return static_cast<std::int32_t>(side_of(tile, index).size()); };
  std::vector<std::int32_t> lengths(batch, call.lengths == Lengths::padded ? length(call.tiles.front()) : 0);
  std::ranges::transform(call.tiles, lengths.begin(), length);
  return lengths;
}

std::vector<std::int64_t> offsets_of(const TileCall& call, Count row_stride, int index) {
  std::vector<std::int64_t> offsets(call.ragged_batch + 1, side_of(call.tiles.back(), index).end * row_stride);
  std::ranges::transform(call.tiles, offsets.begin(),
                         [&](const Tile& tile) { return side_of(tile, index).begin * row_stride; });
  return offsets;
}

}  // namespace

AttentionCall::AttentionCall(TileCall call, const Operands& operands, CallContext& context)
    : call_(std::move(call)), tiles_(upload(call_.tiles, context.tables)) {
  if (call_.naive) return;
  shape_ = shape_of(call_, operands);
  workspace_ = context.sdpa.prepare(shape_);
  if (call_.lengths == Lengths::fixed) return;
  tables_.query_lengths = context.tables.add(lengths_of(call_, shape_.batch, operand::q));
  tables_.key_lengths = context.tables.add(lengths_of(call_, shape_.batch, operand::k));
  for (int index = 0; call_.lengths == Lengths::ragged && index < operand::count(shape_.pass); ++index) {
    tables_.offsets.at(index) = context.tables.add(offsets_of(call_, shape_.strides.at(index).row, index));
  }
}

void AttentionCall::launch(const Operands& operands, CallContext& context) const {
  if (call_.naive) {
    launch_naive(operands, context.stream);
  } else if (call_.lengths == Lengths::ragged) {
    launch_ragged(operands, context);
  } else {
    launch_cudnn(operands, context);
  }
}

// The tiles are the batch, so the sequences take turns.
void AttentionCall::launch_ragged(const Operands& operands, CallContext& context) const {
  for (int sequence = 0; sequence < operands.lse.batch; ++sequence) {
    Operands one{.pass = operands.pass, .lse = sequence_of(operands.lse, sequence)};
    for (int index = 0; index < operand::count(one.pass); ++index) {
      one.tensors.at(index) = sequence_of(operands.tensors.at(index), sequence);
    }
    launch_cudnn(one, context);
  }
}

void AttentionCall::launch_naive(const Operands& operands, const CudaStream& stream) const {
  const auto& [q, k, v, o, dq, dk, dv, d_o] = operands.tensors;
  const NaiveForward forward{q, k, v, o, operands.lse, tiles_, 1 / std::sqrt(static_cast<float>(q.width))};
  if (operands.pass == Pass::forward) {
    stream.launch(forward);
    return;
  }
  stream.launch(NaiveBackward{forward, d_o, dq, NaiveBackward::Of::q});
  stream.launch(NaiveBackward{forward, d_o, dk, NaiveBackward::Of::k});
  stream.launch(NaiveBackward{forward, d_o, dv, NaiveBackward::Of::v});
}

void AttentionCall::launch_cudnn(const Operands& operands, CallContext& context) const {
  const CudaStream& stream = context.stream;
  const Bytes stats_size = Bytes(sizeof(float)) * (shape_.batch * shape_.heads * shape_.queries);
  SdpaArguments arguments = tables_;
  arguments.stats = reinterpret_cast<float*>(context.stats.at_least(stats_size, stream));
  arguments.workspace = context.workspace.at_least(workspace_, stream);
  for (int index = 0; index < operand::count(shape_.pass); ++index) {
    const Count row = call_.lengths == Lengths::ragged ? 0 : side_of(call_.tiles.front(), index).begin;
    arguments.tensors.at(index) = operands.tensors.at(index).at(row, 0, 0);
  }

  const bool backward = shape_.pass == Pass::backward;
  const StatsKernel move_stats{operands.lse, tiles_, arguments.stats, shape_.queries, backward};
  // A kernel may read the stats of a whole block of rows, and a NaN there would survive its mask.
  if (backward && call_.lengths == Lengths::ragged) stream.set_bytes(arguments.stats, 0, stats_size);
  if (backward) stream.launch(move_stats);
  context.sdpa.run(shape_, arguments);
  if (!backward) stream.launch(move_stats);
}

}  // namespace seqplan::cuda
