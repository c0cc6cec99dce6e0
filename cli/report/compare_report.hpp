// A comparison of options, as JSON and for people. `names` has one for each option.
#pragma once

#include "cli/report/report.hpp"
#include "sim/compare.hpp"

namespace seqplan {

Report compare_report(const Comparison& comparison, const std::vector<std::string>& names);
void add_compare_page(Report& report, const Comparison& comparison, const std::vector<std::string>& names);

}  // namespace seqplan
