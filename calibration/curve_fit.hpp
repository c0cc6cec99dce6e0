// Fits a cost curve's fields to timed rows, and scores the fit on rows that it did not see.
#pragma once

#include <cmath>
#include <functional>
#include <vector>

#include "calibration/least_squares.hpp"
#include "model/cost/profile.hpp"

namespace seqplan {

template <class Curve>
struct TimedRow {
  Seconds measured;
  double weight = 1;
  std::function<Seconds(const Curve&)> predict;
};

// A field whose prior is 0 is an effect that does not apply, and stays 0.
template <class Curve, std::size_t size>
Curve fit_curve(const std::array<CurveField<Curve>, size>& fields, const Curve& prior,
                const std::vector<TimedRow<Curve>>& rows) {
  std::vector<double Curve::*> members;
  std::vector<Parameter> parameters;
  for (const CurveField<Curve>& field : fields) {
    if (prior.*field.member == 0) continue;
    members.push_back(field.member);
    parameters.push_back({prior.*field.member, field.least, field.most});
  }
  const auto curve_with = [&](std::span<const double> values) {
    Curve curve = prior;
    for (std::size_t i = 0; i < members.size(); ++i) curve.*members[i] = values[i];
    return curve;
  };
  std::vector<Observation> observations;
  observations.reserve(rows.size());
  for (const TimedRow<Curve>& row : rows) observations.push_back({row.measured.value(), row.weight});
  return curve_with(fit_least_squares(parameters, observations, [&](std::span<const double> values) {
    const Curve curve = curve_with(values);
    std::vector<double> times;
    times.reserve(rows.size());
    for (const TimedRow<Curve>& row : rows) times.push_back(row.predict(curve).value());
    return times;
  }));
}

// Each row's error under a fit to the rows of the other folds. Empty if there are too few rows to hold any back.
template <class Curve, std::size_t size>
std::vector<double> held_out_errors(const std::array<CurveField<Curve>, size>& fields, const Curve& prior,
                                    const std::vector<TimedRow<Curve>>& rows) {
  constexpr std::size_t folds = 4;
  std::vector<double> errors(rows.size() < 2 * folds ? 0 : rows.size());
  for (std::size_t fold = 0; fold < folds && !errors.empty(); ++fold) {
    std::vector<TimedRow<Curve>> others;
    for (std::size_t row = 0; row < rows.size(); ++row) {
      if (row % folds != fold) others.push_back(rows[row]);
    }
    const Curve curve = fit_curve(fields, prior, others);
    for (std::size_t row = fold; row < rows.size(); row += folds) {
      errors[row] = std::abs(rows[row].predict(curve) / rows[row].measured - 1);
    }
  }
  return errors;
}

}  // namespace seqplan
