#include "backend/cuda/slots.hpp"

#include <fmt/format.h>

#include <stdexcept>

#include "model/base/text.hpp"

namespace seqplan::cuda {
namespace {

// `view` has its shape and dtype, and lies in a buffer of `rows` rows.
void set_strides(DeviceView& view, Count rows) {
  view.vector_size = static_cast<int>(vector_bytes(view.dtype, view.width).value());
  view.sequence_stride = Count{view.heads_per_group} * view.vector_size;
  view.row_stride = view.sequence_stride * view.batch;
  view.group_stride = view.row_stride * rows;
}

}  // namespace

Slots::Slots(const Program& program, const CudaStream& stream) : program_(program) {
  constexpr int nan_in_every_dtype = 0xff;
  for (const Slot& slot : program.slots) {
    stream.set_bytes(slots_.emplace_back(allocate(slot.size)).get(), nan_in_every_dtype, slot.size);
  }
  stream.synchronise();
}

void Slots::require_room_for(const Program& program) {
  Bytes needed;
  for (const Slot& slot : program.slots) needed += slot.size;
  std::size_t free = 0;
  std::size_t total = 0;
  check(cudaMemGetInfo(&free, &total), "cudaMemGetInfo");
  if (const Bytes room(static_cast<Count>(free)); needed > room) {
    throw std::runtime_error(
        fmt::format("the schedule does not fit: its buffers take {}, and the GPU has {} free. Shorten the sequence, or "
                    "use more GPUs",
                    to_text(needed), to_text(room)));
  }
}

DeviceView Slots::operator[](const View& view) const {
  const Buffer& buffer = program_.buffer(view);
  DeviceView whole{.data = slots_[buffer.slot].get(),
                   .batch = static_cast<int>(program_.batch),
                   .heads = static_cast<int>(view.heads.size()),
                   .first_head = static_cast<int>(view.heads.begin),
                   .heads_per_group = static_cast<int>(buffer.heads_per_group()),
                   .width = buffer.width,
                   .dtype = buffer.dtype};
  set_strides(whole, buffer.tokens.size());
  return rows_of(whole, view.rows);
}

std::span<std::byte> Slots::bytes(const View& view) const {
  if (view.cells() == 0) return {};
  const DeviceView all = (*this)[view];
  return {all.at(0, 0, 0), all.at(all.rows - 1, all.batch - 1, all.heads - 1) + all.vector_size};
}

DeviceView rows_of(DeviceView view, Range rows) {
  view.data += rows.begin * view.row_stride;
  view.rows = rows.size();
  return view;
}

DeviceView sequence_of(DeviceView view, int sequence) {
  view.data += sequence * view.sequence_stride;
  view.batch = 1;
  return view;
}

DeviceView scratch_like(DeviceView view, Dtype dtype, Scratch& scratch, const CudaStream& stream) {
  view.dtype = dtype;
  view.first_head = 0;
  view.heads_per_group = view.heads;
  set_strides(view, view.rows);
  view.data = scratch.at_least(Bytes(view.group_stride), stream);
  return view;
}

}  // namespace seqplan::cuda
