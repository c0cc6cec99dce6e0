// A stage's weights, gradients and optimizer state under ZeRO: what one GPU stores, and what it exchanges.
#pragma once

#include <vector>

#include "sim/step/collectives.hpp"
#include "sim/step/shares.hpp"

namespace seqplan {

class StageWeights {
 public:
  // It keeps a reference to the scenario.
  StageWeights(const Scenario& scenario, const Stage& stage);

  // In bytes.
  [[nodiscard]] double weights() const;
  [[nodiscard]] double gradients() const;
  [[nodiscard]] double optimizer() const;
  [[nodiscard]] double unreduced_gradients() const;  // of the layer in hand, before they are scattered
  [[nodiscard]] double one_denoiser() const;

  // What a GPU updates in the optimizer's step, and all that it has gradients for.
  [[nodiscard]] double updated_parameters() const { return parameters(zero_ >= 1); }
  [[nodiscard]] double parameters(bool sharded) const;

  // A pipeline keeps its weights and gradients whole between micro-batches, as FSDP does, and exchanges them once.
  [[nodiscard]] bool gathers_each_pass() const { return zero_ == 3 && !keeps_whole_; }
  [[nodiscard]] bool reduces_each_pass() const { return zero_ >= 2 && !keeps_whole_; }

  // Layer by layer. Under ZeRO 0 the reduction is an all-reduce.
  [[nodiscard]] Traffic gather(Collectives& collectives) const;
  [[nodiscard]] Traffic reduce(Collectives& collectives) const;
  [[nodiscard]] int layers() const { return layers_; }

 private:
  // Parameters that travel together.
  struct Unit {
    double parameters = 0;
    double weight_bytes = 0;  // of each, as the matrix products read it
    Group copies;
    int count = 1;
  };

  [[nodiscard]] double working_copy(bool sharded) const;

  const Scenario& scenario_;
  int zero_;
  bool keeps_whole_;
  double gradient_bytes_;
  std::vector<Unit> units_;
  int layers_ = 0;
  double gathered_ends_ = 0;  // in bytes
  double largest_gathered_ = 0;
  double largest_layer_ = 0;  // in parameters that are sharded
};

}  // namespace seqplan
