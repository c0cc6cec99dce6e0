#include "backend/inputs.hpp"

#include <cmath>
#include <numbers>
#include <random>
#include <utility>

#include "backend/elements/vectors.hpp"

namespace seqplan {
namespace {

// Box-Muller. The standard fixes the engine's output, but leaves std::normal_distribution to each library.
float standard_normal(std::mt19937_64& engine) {
  const auto above_zero_up_to_one = [&] { return static_cast<double>((engine() >> 11) + 1) * 0x1p-53; };
  const double radius = std::sqrt(-2 * std::log(above_zero_up_to_one()));
  return static_cast<float>(radius * std::cos(2 * std::numbers::pi * above_zero_up_to_one()));
}

void round_to(Dtype dtype, Tensor& tensor) {
  const int width = tensor.shape.width;
  std::vector<std::byte> stored(vector_bytes(dtype, width).value());
  for (Count index = 0; index < tensor.shape.vectors(); ++index) {
    float* values = &tensor.values[index * width];
    encode_vector(dtype, values, width, stored.data());
    decode_vector(dtype, stored.data(), width, values);
  }
}

}  // namespace

Tensors random_inputs(const Attention& attention, std::uint64_t seed) {
  std::mt19937_64 engine(seed);
  Tensors inputs;
  for (const Role role : input_roles(attention.passes)) {
    Tensor tensor(shape_of(role, attention));
    for (float& value : tensor.values) value = standard_normal(engine);
    round_to(attention.dtype, tensor);
    inputs.emplace(role, std::move(tensor));
  }
  return inputs;
}

}  // namespace seqplan
