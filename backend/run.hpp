// Executes a schedule on the CPU, and checks its numbers.
#pragma once

#include <cstdint>
#include <vector>

#include "backend/result.hpp"

namespace seqplan {

// `programs` are in the order of their ranks. Wrong numbers are a result; a run that cannot end throws ExecutionError.
RunResult run_on_cpu(const Attention& attention, const std::vector<Program>& programs, std::uint64_t seed = 0,
                     int repeats = 1);

// The same without the check, so the programs need not compute attention.
RunResult time_on_cpu(const Attention& attention, const std::vector<Program>& programs, int repeats);

// About the most that run_on_cpu() holds at once: with its result, but without the programs themselves.
Bytes cpu_run_memory(const Attention& attention, const std::vector<Program>& programs);

}  // namespace seqplan
