// fp32 to and from bf16, fp16 and E4M3. All round to nearest, ties to even, and keep subnormals and NaN.
// A GPU has instructions that give the same values, and without them its copies could not keep up with its memory.
#pragma once

#include <cstdint>
#include <cstring>

#include "backend/elements/host_device.hpp"

#ifdef __CUDACC__
#include <cuda_fp8.h>
#endif

namespace seqplan {
namespace float_bits {

constexpr std::uint32_t magnitude_mask = 0x7fffffff;
constexpr std::uint32_t infinity = 0x7f800000;
constexpr std::uint32_t quiet_nan = 0x7fc00000;

SEQPLAN_HOST_DEVICE inline std::uint32_t of(float value) {
  std::uint32_t bits = 0;
  std::memcpy(&bits, &value, sizeof bits);
  return bits;
}

SEQPLAN_HOST_DEVICE inline float to_float(std::uint32_t bits) {
  float value = 0;
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

SEQPLAN_HOST_DEVICE inline bool is_nan(float value) { return (of(value) & magnitude_mask) > infinity; }

SEQPLAN_HOST_DEVICE inline std::uint32_t shift_rounding_to_even(std::uint32_t bits, int shift) {
  return (bits + (1U << (shift - 1)) - 1 + ((bits >> shift) & 1)) >> shift;
}

// A format with fewer exponent bits than fp32, without its special values.
template <int ExponentBits, int MantissaBits>
struct Narrow {
  static constexpr int bias = (1 << (ExponentBits - 1)) - 1;
  static constexpr int dropped_bits = 23 - MantissaBits;
  static constexpr int sign_bit = ExponentBits + MantissaBits;
  static constexpr std::uint32_t bias_difference = (127U - bias) << 23;

  // Magnitudes past the code `highest` become `highest`.
  SEQPLAN_HOST_DEVICE static std::uint32_t encode(float value, std::uint32_t highest) {
    const std::uint32_t magnitude = of(value) & magnitude_mask;
    const int exponent = static_cast<int>(magnitude >> 23) - 127 + bias;
    std::uint32_t code = 0;
    if (exponent > 0) {
      code = shift_rounding_to_even(magnitude - bias_difference, dropped_bits);
    } else if (exponent >= -MantissaBits) {
      code = shift_rounding_to_even((magnitude & 0x7fffff) | 0x800000, dropped_bits + 1 - exponent);
    }
    return (of(value) >> 31 << sign_bit) | (code < highest ? code : highest);
  }

  SEQPLAN_HOST_DEVICE static float decode(std::uint32_t code) {
    constexpr float smallest_subnormal = 1.0F / static_cast<float>(1U << (bias - 1 + MantissaBits));
    const std::uint32_t magnitude = code & ((1U << sign_bit) - 1);
    const std::uint32_t bits = magnitude >> MantissaBits == 0 ? of(static_cast<float>(magnitude) * smallest_subnormal)
                                                              : (magnitude << dropped_bits) + bias_difference;
    return to_float((code >> sign_bit << 31) | bits);
  }
};

}  // namespace float_bits

SEQPLAN_HOST_DEVICE inline std::uint16_t to_bf16(float value) {
#ifdef __CUDA_ARCH__
  return __bfloat16_as_ushort(__float2bfloat16_rn(value));
#else
  if (float_bits::is_nan(value)) return 0x7fc0;
  return static_cast<std::uint16_t>(float_bits::shift_rounding_to_even(float_bits::of(value), 16));
#endif
}

SEQPLAN_HOST_DEVICE inline float from_bf16(std::uint16_t code) {
  return float_bits::to_float(static_cast<std::uint32_t>(code) << 16);
}

// Overflows to infinity.
SEQPLAN_HOST_DEVICE inline std::uint16_t to_fp16(float value) {
#ifdef __CUDA_ARCH__
  return __half_as_ushort(__float2half_rn(value));
#else
  if (float_bits::is_nan(value)) return 0x7e00;
  return static_cast<std::uint16_t>(float_bits::Narrow<5, 10>::encode(value, 0x7c00));
#endif
}

SEQPLAN_HOST_DEVICE inline float from_fp16(std::uint16_t code) {
#ifdef __CUDA_ARCH__
  return __half2float(__ushort_as_half(code));
#else
  const std::uint32_t bits = code;
  if ((bits & 0x7c00) == 0x7c00) return float_bits::to_float((bits >> 15 << 31) | float_bits::infinity | (bits << 13));
  return float_bits::Narrow<5, 10>::decode(bits);
#endif
}

constexpr float largest_e4m3 = 448;

// Saturates, since E4M3 has no infinity.
SEQPLAN_HOST_DEVICE inline std::uint8_t to_e4m3(float value) {
#ifdef __CUDA_ARCH__
  return __nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E4M3);
#else
  if (float_bits::is_nan(value)) return 0x7f;
  return static_cast<std::uint8_t>(float_bits::Narrow<4, 3>::encode(value, 0x7e));
#endif
}

SEQPLAN_HOST_DEVICE inline float from_e4m3(std::uint8_t code) {
#ifdef __CUDA_ARCH__
  return __half2float(__nv_cvt_fp8_to_halfraw(code, __NV_E4M3));
#else
  if ((code & 0x7f) == 0x7f) return float_bits::to_float(float_bits::quiet_nan);
  return float_bits::Narrow<4, 3>::decode(code);
#endif
}

}  // namespace seqplan
