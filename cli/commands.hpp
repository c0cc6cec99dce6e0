// The commands, apart from the parsing of their flags. Each has a source file.
#pragma once

#include <cstdint>
#include <iosfwd>
#include <optional>
#include <string>
#include <vector>

#include "calibration/files/nccl_setup.hpp"
#include "calibration/files/runs.hpp"
#include "cli/report/format.hpp"
#include "model/base/files.hpp"
#include "sim/predict.hpp"

namespace seqplan {

struct Options {
  std::string scenario;
  std::vector<std::string> assignments;
  Format format = Format::text;
  std::optional<Engine> engine;
  std::optional<std::string> trace;
  std::optional<std::string> schedule;
  std::optional<std::string> picture;
  bool colour = false;  // the output goes to a terminal that wants it
  int top = 10;
  std::string device = "cpu";
  std::optional<std::string> dump;
  std::uint64_t seed = 0;
  std::optional<int> repeats;
  std::optional<int> deadline;             // in seconds
  std::string folder;                      // of `measure`
  int seconds = 300;                       // likewise
  std::optional<std::string> calibration;  // also among the assignments
  std::vector<std::string> measurements;
  std::string profile;
  LogHints log_hints;
  std::string subject;  // of `list`
};

struct Answer {
  std::string output;
  std::vector<std::string> failures;  // any makes the exit status 1, and keeps the files from being written
};

// Files are only staged in `files`; the caller commits them once the answer is out.
Answer predict_command(const Options& options, OutputFiles& files);
Answer plan_command(const Options& options, OutputFiles& files);
Answer run_command(const Options& options, OutputFiles& files, std::ostream& progress);
Answer measure_command(const Options& options, std::ostream& progress);
Answer calibrate_command(const Options& options, OutputFiles& files, std::ostream& progress);
Answer validate_command(const Options& options);
Answer list_command(const Options& options);
Answer init_command();

ScenarioLoader loader_of(const Options& options);

// For --schedule: the file that seqplan-gpu runs.
void stage_schedule(const std::string& path, const Scenario& scenario, OutputFiles& files);

}  // namespace seqplan
