#include "backend/run.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <deque>
#include <utility>

#include "backend/comparison.hpp"
#include "backend/cpu/cpu_device.hpp"
#include "backend/cpu/rank_threads.hpp"
#include "backend/executor.hpp"
#include "backend/inputs.hpp"
#include "model/base/text.hpp"

namespace seqplan {
namespace {

std::string key_of(Role role) { return lower_case(name_of(role)); }

void add_time_and_tallies(RunResult& result, const std::vector<Execution>& executions) {
  // With more ranks than cores some leave the barrier late, so all are timed from the first to leave it.
  const auto start = std::ranges::min(executions, {}, &Execution::start).start;
  for (const Execution& execution : executions) {
    result.time = std::max(result.time, Seconds(std::chrono::duration<double>(execution.end - start).count()));
    for (std::size_t pass = 0; pass < result.passes.size(); ++pass) {
      result.passes.at(pass).add(execution.tallies.at(pass));
    }
  }
}

void add_output(RunResult& result, Role role, Comparison comparison) {
  const double error = comparison.error();
  const auto fail = [&](const std::string& why) {
    result.failures.push_back(fmt::format("{} {}", name_of(role), why));
  };
  if (const Count missing = comparison.missing_vectors(); missing > 0) {
    fail(fmt::format("has {} that no rank returns.", counted(missing, "vector")));
  } else if (const Count non_finite = comparison.non_finite_vectors(); non_finite > 0) {
    fail(fmt::format("has NaN or infinity in {}.", counted(non_finite, "vector")));
  } else if (error > result.tolerance) {
    fail(fmt::format("has an error of {:.3g}, above the tolerance of {:.3g}.", error, result.tolerance));
  }
  result.errors.emplace(key_of(role), error);
  result.tensors.emplace(key_of(role), std::move(comparison).tensor());
}

}  // namespace

RunResult run_on_cpu(const Attention& attention, const std::vector<Program>& programs, std::uint64_t seed) {
  const auto ranks = static_cast<int>(programs.size());
  if (ranks == 0) throw ExecutionError("there is no program to run");
  Tensors inputs = random_inputs(attention, seed);

  // A rank reads its peers' memory, so the devices outlive all threads, even when one fails.
  ThreadFabric fabric(ranks);
  std::deque<CpuDevice> devices;
  for (int rank = 0; rank < ranks; ++rank) devices.emplace_back(fabric, rank);
  std::vector<Execution> executions(ranks);
  run_rank_threads(fabric, [&](int rank) {
    prepare(devices[rank], programs[rank], inputs);
    executions[rank] = execute(devices[rank], programs[rank], attention.mask);
  });

  RunResult result{.tolerance = tolerance_of(attention, programs)};
  add_time_and_tallies(result, executions);
  const Reference reference = reference_attention(attention, inputs);
  for (const Role role : output_roles(attention.passes)) {
    Comparison comparison(reference, role);
    for (int rank = 0; rank < ranks; ++rank) {
      const Program& program = programs[rank];
      for (const View& view : program.outputs) {
        if (program.buffer(view).role == role) comparison.add(program, view, devices[rank].load(view));
      }
    }
    add_output(result, role, std::move(comparison));
  }
  for (auto& [role, tensor] : inputs) result.tensors.emplace(key_of(role), std::move(tensor));
  result.ok = result.failures.empty();
  return result;
}

Bytes cpu_run_memory(const Attention& attention, const std::vector<Program>& programs) {
  constexpr Bytes fp32(4);
  constexpr Bytes fp64(8);
  Bytes total;
  for (const Role role : input_roles(attention.passes)) total += fp32 * shape_of(role, attention).elements();
  for (const Role role : output_roles(attention.passes)) {
    const Shape shape = shape_of(role, attention);
    total += (fp32 + fp64) * shape.elements() + fp64 * shape.vectors();  // the result, its reference and its errors
  }
  for (const Program& program : programs) total += CpuDevice::memory_for(program);
  return total;
}

}  // namespace seqplan
