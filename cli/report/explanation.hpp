// What bounds a layout's time, what better hardware would save, and what the whole run comes to.
#pragma once

#include "cli/report/report.hpp"
#include "sim/predict.hpp"

namespace seqplan {

struct ExplanationWish {
  bool for_people = false;
  bool for_page = false;
  bool whole = false;  // however long it takes, and in the JSON too
};

// Adds closing lines and a chart, and the field `explanation` to the JSON and to the first record.
void add_explanation(Report& report, const Scenario& scenario, const Prediction& prediction, ExplanationWish wish);

std::string days_text(double days);  // 12.3 days, 5.10 hours

}  // namespace seqplan
