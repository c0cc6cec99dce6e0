// One --vary: a key, and the values that it takes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/units.hpp"

namespace seqplan {

constexpr Count most_sweep_points = 100'000;
constexpr Count most_planned_sweep_points = 10'000;

struct SweepAxis {
  enum class Scale : std::uint8_t { words, number, tokens, bandwidth, size, flop_rate, time };

  std::string key;
  std::vector<std::string> values;  // as --set takes them
  Scale scale = Scale::words;
  std::vector<double> numbers;  // the values in their base unit, unless they are words

  [[nodiscard]] bool is_layout() const;
};

// KEY=A,B,C. An item may be a range: A..B doubles, and A..B+S steps. Commas inside brackets or quotes do not split.
// Throws InputError for an unknown key or a bad range, but leaves a bad value to its point.
SweepAxis parse_axis(std::string_view text);

}  // namespace seqplan
