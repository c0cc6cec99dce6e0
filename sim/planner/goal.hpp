// What a search for layouts is after, and how it compares them.
#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <tuple>

#include "model/base/units.hpp"

namespace seqplan {

// The cost is in GPU-hours, so it needs no price.
enum class Objective : std::uint8_t { time, cost };

// Lower is better: first the nearer to fitting, then the nearer to the time limit, and then by the objective.
struct Score {
  Bytes overflow;
  Seconds lateness;
  double value = 0;
  bool only_on_host = false;  // of the overflow

  // Every layout beats the first, and every acceptable one the second.
  static constexpr Score worst() { return {Bytes(std::numeric_limits<Count>::max())}; }
  static constexpr Score worst_acceptable() { return {.value = std::numeric_limits<double>::infinity()}; }

  [[nodiscard]] bool is_acceptable() const { return overflow == Bytes() && lateness == Seconds(); }

  // By more than rounding.
  [[nodiscard]] bool beats(const Score& other) const {
    constexpr double clearly = 1 - 1e-9;
    if (overflow != other.overflow) return overflow < other.overflow;
    if (lateness != Seconds() || other.lateness != Seconds()) return lateness < other.lateness * clearly;
    return value < other.value * clearly;
  }

  [[nodiscard]] Score scaled(double factor) const { return {overflow, lateness, value * factor, only_on_host}; }

  auto operator<=>(const Score&) const = default;
};

struct Goal {
  Objective objective = Objective::time;
  std::optional<Seconds> max_time;
  int top = 10;
  bool exhaustive = false;  // whatever it takes to prove the best

  // A step over a dataset may have another `share` of batch x seq_len tokens than 1. The limit is on the step as it is,
  // and the objective is for equal tokens.
  [[nodiscard]] Score score(Seconds time, Count gpus, Bytes overflow = {}, double share = 1) const {
    return {std::max(Bytes(), overflow), std::max(Seconds(), time - max_time.value_or(time)),
            time.value() / share * (objective == Objective::cost ? real(gpus) : 1)};
  }
};

}  // namespace seqplan
