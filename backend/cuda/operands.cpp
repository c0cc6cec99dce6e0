#include "backend/cuda/operands.hpp"

#include <algorithm>

namespace seqplan::cuda {

bool Operands::suit_cudnn() const {
  const Dtype dtype = tensors.front().dtype;
  return (dtype == Dtype::bf16 || dtype == Dtype::fp16) &&
         std::all_of(tensors.begin(), tensors.begin() + operand::count(pass), [&](const DeviceView& view) {
           const bool in_one_group = view.first_head % view.heads_per_group + view.heads <= view.heads_per_group;
           return view.dtype == dtype && view.vector_size % 16 == 0 && in_one_group;
         });
}

SdpaShape shape_of(const TileCall& call, const Operands& operands) {
  constexpr Count element_size = 2;
  const DeviceView& q = operands.tensors[operand::q];
  const DeviceView& v = operands.tensors[operand::v];
  const bool ragged = call.lengths == Lengths::ragged;
  SdpaShape shape{operands.pass, q.dtype,     ragged ? call.ragged_batch : q.batch,
                  q.heads,       v.heads,     call.queries,
                  call.keys,     q.width,     v.width,
                  call.band,     call.lengths};
  for (int index = 0; index < operand::count(operands.pass); ++index) {
    const DeviceView& view = operands.tensors.at(index);
    const Count row = view.row_stride / element_size;
    // Where the stride between sequences is never used, it is the one that cuDNN is used to.
    const Count sequence = ragged || q.batch == 1 ? row * shape.rows_of(index) : view.sequence_stride / element_size;
    shape.strides.at(index) = {sequence, view.width, row};
  }
  return shape;
}

}  // namespace seqplan::cuda
