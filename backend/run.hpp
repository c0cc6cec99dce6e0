// Executes a schedule on the CPU, and checks its numbers.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "backend/tensor.hpp"
#include "model/schedule/schedule.hpp"

namespace seqplan {

struct RunResult {
  bool ok = false;
  std::vector<std::string> failures;  // why not, a sentence each
  double tolerance = 0;

  // ||x - reference|| / ||reference|| of o and, unless the pass is forward, dq, dk and dv. Always finite.
  std::map<std::string, double> errors;

  Seconds time;                       // from the barrier before the timed operations until the last rank has ended
  std::array<PassSummary, 2> passes;  // by Pass, counted while executing

  // q, k, v, o and, unless the pass is forward, do, dq, dk and dv, as the ranks took or returned them.
  std::map<std::string, Tensor> tensors;

  [[nodiscard]] const PassSummary& summary(Pass pass) const { return passes.at(static_cast<std::size_t>(pass)); }
};

// `programs` are in the order of their ranks. Wrong numbers are a result; a run that cannot end throws ExecutionError.
RunResult run_on_cpu(const Attention& attention, const std::vector<Program>& programs, std::uint64_t seed = 0);

// About the most that run_on_cpu() holds at once: with its result, but without the programs themselves.
Bytes cpu_run_memory(const Attention& attention, const std::vector<Program>& programs);

}  // namespace seqplan
