// Fits the built-in profile to a collection of public timings.
#pragma once

#include <string>
#include <vector>

#include "calibration/files/csv.hpp"

namespace seqplan {

// The text of scenarios/presets/fitted.toml. The attention rows also need the columns device, kernel, dtype and source,
// the matrix rows the column device, and the link rows the column system.
std::string fit_built_in_profile(const std::vector<CsvRow>& attention, const std::vector<CsvRow>& matrices,
                                 const std::vector<CsvRow>& links);

}  // namespace seqplan
