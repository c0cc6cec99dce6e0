// A row of a table of whole runs: scenario keys, and what was measured with them.
#pragma once

#include <functional>

#include "calibration/files/csv.hpp"
#include "model/scenario/scenario.hpp"

namespace seqplan {

using NamedCells = std::vector<std::pair<std::string, std::string>>;

struct Run {
  std::string origin;
  NamedCells settings;  // without the empty cells
  NamedCells labels;
  std::string group;
  std::optional<Seconds> time;
  std::optional<Bytes> peak_memory;
  std::optional<bool> fits;
};

// Throws InputError for a column that has a dot but is no scenario key, and for a bad measurement.
Run run_of(const CsvRow& row);

// The user's scenario with further assignments, as --set takes them.
using ScenarioLoader = std::function<Scenario(const std::vector<std::string>& assignments)>;

// Throws InputError, naming the row.
Scenario scenario_of(const Run& run, const ScenarioLoader& load);

}  // namespace seqplan
