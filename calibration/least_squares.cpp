#include "calibration/least_squares.hpp"

#include <algorithm>
#include <cmath>
#include <unsupported/Eigen/NonLinearOptimization>

namespace seqplan {
namespace {

constexpr double outlier_scale = 0.1;

// Changing a parameter by a factor of about e has to gain as much as a 1% error on every row costs.
constexpr double pull_of_prior = 0.01;

// The solver moves freely, and a logistic curve maps that into the bounds.
double bounded(const Parameter& parameter, double free) {
  return parameter.least + (parameter.most - parameter.least) / (1 + std::exp(-free));
}

double free_prior(const Parameter& parameter) {
  const double fraction =
      std::clamp((parameter.prior - parameter.least) / (parameter.most - parameter.least), 1e-6, 1 - 1e-6);
  return std::log(fraction / (1 - fraction));
}

// Its square is the soft L1 loss.
double robust(double residual) { return residual * std::sqrt(2 / (1 + std::hypot(1.0, residual / outlier_scale))); }

class Residuals {
 public:
  Residuals(const std::vector<Parameter>& parameters, const std::vector<Observation>& observations, const Model& model)
      : parameters_(parameters), observations_(observations), model_(model) {
    for (const Observation& observation : observations) total_weight_ += observation.weight;
  }

  [[nodiscard]] int inputs() const { return static_cast<int>(parameters_.size()); }
  [[nodiscard]] int values() const { return static_cast<int>(observations_.size()) + inputs(); }

  // `offsets` are from the priors, in free coordinates.
  [[nodiscard]] std::vector<double> parameters_at(const Eigen::VectorXd& offsets) const {
    std::vector<double> result(inputs());
    for (int i = 0; i < inputs(); ++i) result[i] = bounded(parameters_[i], free_prior(parameters_[i]) + offsets[i]);
    return result;
  }

  int operator()(const Eigen::VectorXd& offsets, Eigen::VectorXd& residuals) const {
    const std::vector<double> predicted = model_(parameters_at(offsets));
    for (int row = 0; row < std::ssize(observations_); ++row) {
      const auto [measured, weight] = observations_[row];
      residuals[row] = std::sqrt(weight / total_weight_) * robust(std::log(predicted[row] / measured));
    }
    residuals.tail(inputs()) = pull_of_prior * offsets;
    return 0;
  }

  int df(const Eigen::VectorXd& offsets, Eigen::MatrixXd& jacobian) const {
    constexpr double step = 1e-4;
    Eigen::VectorXd above(values());
    Eigen::VectorXd below(values());
    for (int i = 0; i < inputs(); ++i) {
      (*this)(offsets + step * Eigen::VectorXd::Unit(inputs(), i), above);
      (*this)(offsets - step * Eigen::VectorXd::Unit(inputs(), i), below);
      jacobian.col(i) = (above - below) / (2 * step);
    }
    return 0;
  }

 private:
  const std::vector<Parameter>& parameters_;
  const std::vector<Observation>& observations_;
  const Model& model_;
  double total_weight_ = 0;
};

}  // namespace

std::vector<double> fit_least_squares(const std::vector<Parameter>& parameters,
                                      const std::vector<Observation>& observations, const Model& model) {
  Residuals residuals(parameters, observations, model);
  Eigen::VectorXd offsets = Eigen::VectorXd::Zero(residuals.inputs());
  Eigen::LevenbergMarquardt<Residuals> solver(residuals);
  solver.parameters.factor = 0.1;  // a long first step can land on a bound, where the logistic curve is flat
  solver.minimize(offsets);
  return residuals.parameters_at(offsets);
}

ErrorSummary summarise_errors(std::vector<double> errors) {
  if (errors.empty()) return {};
  std::ranges::sort(errors);
  const auto quantile = [&](double fraction) {
    const double place = fraction * static_cast<double>(errors.size() - 1);
    return std::lerp(errors[static_cast<std::size_t>(place)], errors[static_cast<std::size_t>(std::ceil(place))],
                     place - std::floor(place));
  };
  return {quantile(0.5), quantile(0.9)};
}

}  // namespace seqplan
