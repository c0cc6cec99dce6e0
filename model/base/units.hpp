// Quantities with a dimension, so that bytes, rates and times cannot be mixed up.
#pragma once

#include <compare>
#include <cstdint>

namespace seqplan {

// Tokens, pairs and elements pass 2^31 in ordinary use.
using Count = std::int64_t;

constexpr Count ceil_div(Count value, Count divisor) { return (value + divisor - 1) / divisor; }
constexpr Count round_up(Count value, Count multiple) { return ceil_div(value, multiple) * multiple; }
constexpr double real(Count value) { return static_cast<double>(value); }

template <class Dimension, class Number = double>
class Quantity {
 public:
  constexpr Quantity() = default;
  constexpr explicit Quantity(Number value) : value_(value) {}

  // In the base unit: seconds, bytes, bytes a second, FLOPs, FLOPs a second.
  [[nodiscard]] constexpr Number value() const { return value_; }

  constexpr auto operator<=>(const Quantity&) const = default;
  constexpr Quantity& operator+=(Quantity other) { return *this = *this + other; }
  constexpr Quantity& operator-=(Quantity other) { return *this = *this - other; }

  friend constexpr Quantity operator+(Quantity a, Quantity b) { return Quantity(a.value_ + b.value_); }
  friend constexpr Quantity operator-(Quantity a, Quantity b) { return Quantity(a.value_ - b.value_); }
  friend constexpr Quantity operator*(Quantity a, Number factor) { return Quantity(a.value_ * factor); }
  friend constexpr Quantity operator/(Quantity a, Number divisor) { return Quantity(a.value_ / divisor); }
  friend constexpr double operator/(Quantity a, Quantity b) {
    return static_cast<double>(a.value_) / static_cast<double>(b.value_);
  }

 private:
  Number value_{};
};

using Seconds = Quantity<struct TimeDimension>;
using Bytes = Quantity<struct SizeDimension, Count>;
using Bandwidth = Quantity<struct BandwidthDimension>;  // in one direction
using Flops = Quantity<struct WorkDimension>;
using FlopRate = Quantity<struct FlopRateDimension>;

constexpr Seconds operator/(Bytes bytes, Bandwidth rate) { return Seconds(real(bytes.value()) / rate.value()); }
constexpr Seconds operator/(Flops work, FlopRate rate) { return Seconds(work.value() / rate.value()); }

}  // namespace seqplan
