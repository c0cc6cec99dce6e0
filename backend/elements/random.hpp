// The inputs, as a function of their labels alone: any rank on any device makes its own share without the rest.
#pragma once

#include <cmath>
#include <cstdint>

#include "backend/elements/host_device.hpp"

namespace seqplan {

// One step of SplitMix64 (Steele, Lea and Flood, 2014), from the state `key + number`.
SEQPLAN_HOST_DEVICE inline std::uint64_t subkey(std::uint64_t key, std::uint64_t number) {
  std::uint64_t bits = key + (number + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111eb;
  return bits ^ (bits >> 31);
}

SEQPLAN_HOST_DEVICE inline std::uint64_t vector_key(std::uint64_t tensor_key, std::int64_t sequence,
                                                    std::int64_t position, int head) {
  return subkey(subkey(subkey(tensor_key, sequence), position), head);
}

// Box-Muller, in fp64 so that the CPU's and a GPU's functions round to the same float.
SEQPLAN_HOST_DEVICE inline float standard_normal(std::uint64_t vector, int index) {
  constexpr double turn = 6.283185307179586;
  const std::uint64_t bits = subkey(vector, index);
  const double radius = std::sqrt(-2 * std::log(static_cast<double>((bits >> 32) + 1) * 0x1p-32));
  return static_cast<float>(radius * std::cos(turn * static_cast<double>(bits & 0xffffffff) * 0x1p-32));
}

}  // namespace seqplan
