// Puts one output together from the ranks' shares, and measures it against the reference.
#pragma once

#include <span>
#include <utility>
#include <vector>

#include "backend/reference.hpp"
#include "model/schedule/program.hpp"

namespace seqplan {

class Comparison {
 public:
  Comparison(const Reference& reference, Role role);

  // `values` are from Device::load. Of several copies of a vector, the one farthest from the reference is kept.
  void add(const Program& program, const View& view, std::span<const float> values);

  [[nodiscard]] Count missing_vectors() const;
  [[nodiscard]] Count non_finite_vectors() const;

  // ||x - reference|| / ||reference||. Always finite: at least 1 if a vector is missing or not finite.
  [[nodiscard]] double error() const;

  // NaN where no rank returned a value.
  [[nodiscard]] Tensor tensor() && { return std::move(tensor_); }

 private:
  const BasicTensor<double>& expected_;
  double typical_norm_;
  Tensor tensor_;
  std::vector<double> squared_errors_;  // for each vector
};

// The largest error that rounding explains. It follows the narrowest dtype of any buffer.
double tolerance_of(const Attention& attention, const std::vector<Program>& programs);

}  // namespace seqplan
