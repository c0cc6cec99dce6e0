// What a run found, on any device.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "backend/device.hpp"
#include "backend/tensor.hpp"

namespace seqplan {

struct RunResult {
  bool ok = false;
  std::vector<std::string> failures;  // why not, a sentence each
  double tolerance = 0;

  // ||x - reference|| / ||reference|| of o and, unless the pass is forward, dq, dk and dv. Always finite.
  std::map<std::string, double> errors;
  Count sampled_rows = 0;  // the queries that the errors are of, or 0 for all

  std::vector<Seconds> times;            // of each timed run, from the barrier until the slowest rank has ended
  Seconds time;                          // their median
  Seconds host_time;                     // on a GPU, what the slowest rank's host takes to issue a run
  std::vector<std::vector<Span>> spans;  // for each rank, of its operations from Program::first_timed on
  std::array<PassSummary, 2> passes;     // by Pass, counted while executing

  // q, k, v, o and, unless the pass is forward, do, dq, dk and dv, as the ranks took or returned them. Empty if the
  // rows were sampled.
  std::map<std::string, HostTensor> tensors;
  std::vector<std::string> notes;

  [[nodiscard]] const PassSummary& summary(Pass pass) const { return passes.at(static_cast<std::size_t>(pass)); }

  void set_times(std::vector<Seconds> all);
  void add_tallies(const std::array<Tally, 2>& of_a_rank);

  // Adds a failure, and clears `ok`, unless the output is complete, finite and within the tolerance.
  void add_error(Role role, double error, Count missing_vectors, Count non_finite_vectors);
};

// Returns the role's key in `errors` and `tensors`.
std::string key_of(Role role);

Seconds median(std::vector<Seconds> times);

}  // namespace seqplan
