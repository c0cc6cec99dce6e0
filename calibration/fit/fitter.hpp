// A calibration in the making: the profile so far, and the report on each fit.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "calibration/fit/curve_fit.hpp"

namespace seqplan {

struct Outlier {
  std::string origin;
  Seconds measured;
  Seconds predicted;
};

struct FitReport {
  std::string table;
  std::string subject;
  Count rows = 0;
  ErrorSummary before;  // under the built-in figures
  ErrorSummary after;
  std::optional<ErrorSummary> held_back;  // absent with too few rows
  std::vector<Outlier> outliers;
};

struct Calibration {
  ProfileTables tables;
  std::vector<FitReport> fits;
  std::vector<std::string> uncalibrated;
  std::vector<std::string> notes;
};

// Each row's predicted / measured - 1, with where it is from.
struct Residuals {
  std::vector<std::string> origins;
  std::vector<Seconds> measured;
  std::vector<double> before;
  std::vector<double> after;
  std::vector<double> held_back;  // of the last so many rows
};

template <class Curve>
Residuals residuals_of(const CurveFit<Curve>& fit, const std::vector<TimedRow<Curve>>& rows, const Curve& built_in,
                       const Curve& fitted) {
  Residuals residuals{.before = fit.errors(rows, built_in), .after = fit.errors(rows, fitted)};
  for (const TimedRow<Curve>& row : rows) {
    residuals.origins.push_back(row.origin);
    residuals.measured.push_back(row.measured);
  }
  return residuals;
}

// The logarithm within which 80% of the errors lie. A row under 1 ms counts for less, as it does in a prediction.
double spread_of(const std::vector<double>& errors, std::span<const Seconds> measured);

class Fitter {
 public:
  // It starts from the scenario's own calibration, if that has one.
  explicit Fitter(Scenario scenario);

  // With the profile so far.
  [[nodiscard]] const Scenario& scenario() const { return scenario_; }
  [[nodiscard]] const Calibration& result() const { return result_; }
  [[nodiscard]] bool has_fitted(std::string_view table) const;

  void note(const std::string& sentence);

  // Fits the fields that the rows cover, and stores them as `names.own`, with `nominal` beside them.
  template <class Curve>
  void fit(const TableNames& names, const std::string& subject, CurveFit<Curve> curve_fit,
           const std::vector<TimedRow<Curve>>& rows, const Curve& built_in, const ProfileTable& nominal) {
    curve_fit.hold_uncovered(rows, curve_fit.fit(rows));
    const Curve curve = curve_fit.fit(rows);
    Residuals residuals = residuals_of(curve_fit, rows, built_in, curve);
    residuals.held_back = curve_fit.held_back_errors(rows);
    ProfileTable table = curve_fit.table(names.own.substr(0, names.own.find('.')), curve);
    if (table.figures.empty()) {
      note("The rows of " + subject + " bear on none of its figures.");
      return;
    }
    report(names.own, subject, residuals);
    // A few rows, or none that reach the link's or the kernel's full rate, say little about any others.
    const bool is_sparse = residuals.held_back.empty() || !table.figures.contains("efficiency");
    table.figures.insert(nominal.figures.begin(), nominal.figures.end());
    store(names.own, std::move(table), residuals, is_sparse ? built_in_figure(names.built_in, "spread") : 0);
  }

  // Throws InputError if the fit is so poor that the rows cannot be what they seem.
  void report(const std::string& table, const std::string& subject, const Residuals& residuals);
  void store(const std::string& name, ProfileTable table, const Residuals& residuals, double least_spread = 0);
  void store(const std::string& name, ProfileTable table);

 private:
  Scenario scenario_;
  Calibration result_;
  std::vector<std::string> fitted_;
};

}  // namespace seqplan
