// One call of cuDNN or of the naive kernel, with the tables that it reads in device memory.
#pragma once

#include "backend/cuda/operands.hpp"
#include "backend/cuda/slots.hpp"

namespace seqplan::cuda {

// What all of a rank's calls share.
struct CallContext {
  const CudaStream& stream;
  Sdpa& sdpa;
  Tables tables{stream};
  Scratch stats;
  Scratch workspace;
};

class AttentionCall {
 public:
  // Builds the plan if its shape is new.
  AttentionCall(TileCall call, const Operands& operands, CallContext& context);

  [[nodiscard]] const std::vector<Tile>& tiles() const { return call_.tiles; }

  // The operands may have moved since, but must have the same layout.
  void launch(const Operands& operands, CallContext& context) const;

 private:
  void launch_naive(const Operands& operands, const CudaStream& stream) const;
  void launch_ragged(const Operands& operands, CallContext& context) const;
  void launch_cudnn(const Operands& operands, CallContext& context) const;

  TileCall call_;
  DeviceTiles tiles_;
  SdpaShape shape_;
  SdpaArguments tables_;
  Bytes workspace_;
};

}  // namespace seqplan::cuda
