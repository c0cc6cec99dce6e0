// The tensors of an attend operation, and how cuDNN is told of them.
#pragma once

#include "backend/cuda/kernels/device_view.hpp"
#include "backend/cuda/tile_calls.hpp"

namespace seqplan::cuda {

struct Operands {
  Pass pass = Pass::forward;
  ByOperand<DeviceView> tensors{};
  DeviceView lse;

  // cuDNN needs 16-bit tensors, with one stride between heads and every stride a multiple of 16 bytes.
  [[nodiscard]] bool suit_cudnn() const;
};

SdpaShape shape_of(const TileCall& call, const Operands& operands);

}  // namespace seqplan::cuda
