// What a search for layouts is after.
#pragma once

#include <cstdint>
#include <optional>

#include "model/base/units.hpp"

namespace seqplan {

// The cost is in GPU-hours, so it needs no price.
enum class Objective : std::uint8_t { time, cost };

struct Goal {
  Objective objective = Objective::time;
  std::optional<Seconds> max_time;
  int top = 10;

  // Lower is better.
  [[nodiscard]] double score(Seconds time, Count gpus) const {
    return time.value() * (objective == Objective::cost ? real(gpus) : 1);
  }
};

}  // namespace seqplan
