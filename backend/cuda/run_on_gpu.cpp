#include "backend/cuda/run_on_gpu.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "backend/comparison.hpp"
#include "backend/cuda/cuda_device.hpp"
#include "backend/executor.hpp"
#include "backend/reference.hpp"
#include "backend/sampled_check.hpp"
#include "model/base/error.hpp"
#include "model/base/text.hpp"

namespace seqplan::cuda {
namespace {

// The first connects NCCL's peers, and the second finds the clocks up.
constexpr int warm_ups = 2;

using Outputs = std::vector<std::vector<float>>;

class RankRun {
 public:
  RankRun(Gpu& gpu, const WholeSchedule& schedule, const RunOptions& options)
      : team_(gpu.team),
        schedule_(schedule),
        options_(options),
        idle_{.rank = team_.rank()},
        program_(team_.rank() < std::ssize(schedule.programs) ? schedule.programs[team_.rank()] : idle_),
        device_(gpu, options.kernel),
        executor_(device_, program_, schedule.attention.mask, options.seed) {
    executor_.warm_up();
    team_.now("waiting for the others to build their plans");
    team_.barrier();
  }

  RunResult time() {
    if (options_.without_host) device_.queue_runs();
    for (int run = 0; run < warm_ups; ++run) executor_.run();
    std::vector<Seconds> own;
    std::vector<Seconds> issuing;
    Execution last;
    for (int run = 0; run < options_.repeats; ++run) {
      last = executor_.run();
      own.push_back(options_.without_host ? device_.time_of_queued_run() : to_seconds(last.end - last.start));
      issuing.push_back(to_seconds(last.issued - last.start));
    }
    RunResult result{.ok = true};
    if (options_.spans) result.spans = gather(executor_.trace());
    std::vector<Seconds> slowest(own.size());
    for (const std::vector<Seconds>& times : gather(own)) {
      std::ranges::transform(slowest, times, slowest.begin(), std::ranges::max);
    }
    result.set_times(slowest);
    result.host_time = std::ranges::max(team_.concatenate(std::vector{median(issuing)}));
    for (const auto& tallies : gather(std::vector{last.tallies})) result.add_tallies(tallies.front());
    note_naive_share(result);
    return result;
  }

  Outputs outputs() {
    team_.now("reading its results");
    Outputs all;
    for (const View& view : program_.outputs) all.push_back(device_.load(view));
    return all;
  }

  Outputs run_for_outputs() {
    executor_.run();
    return outputs();
  }

  void check_whole(RunResult& result) {
    std::vector<float> own;
    for (const std::vector<float>& values : outputs()) own.insert(own.end(), values.begin(), values.end());
    const Outputs all = gather(own);
    if (!starts_reference()) return;
    check_whole_outputs(
        schedule_.attention, schedule_.programs, options_.seed, result, [&](int rank, std::size_t output) {
          const Program& program = schedule_.programs[rank];
          const auto size = [&](const View& view) { return view.cells() * program.batch * program.buffer(view).width; };
          auto first = all[rank].begin();
          for (std::size_t earlier = 0; earlier < output; ++earlier) first += size(program.outputs[earlier]);
          return std::vector(first, first + size(program.outputs[output]));
        });
  }

  void check_sampled(RunResult& result) {
    const Attention& attention = schedule_.attention;
    const SampledCheck check(attention, options_.seed,
                             SampledCheck::rows_for(attention, static_cast<int>(schedule_.programs.size())));
    check.keep_sampled_gradients(device_, program_);
    executor_.run();
    const Outputs all = gather(check.load(device_, program_));
    if (starts_reference()) check.compare(schedule_.programs, all, result);
  }

  // This run is the reference.
  void check_against_own(const Outputs& others, RunResult& result) {
    struct Sums {
      double errors = 0;
      double norm = 0;
      Count non_finite = 0;
    };
    const Outputs own = run_for_outputs();
    result.tolerance = tolerance_of(schedule_.attention, schedule_.programs);
    for (const Role role : output_roles(schedule_.attention.passes)) {
      Sums sums;
      for (std::size_t output = 0; output < own.size(); ++output) {
        const View& view = program_.outputs[output];
        if (program_.buffer(view).role != role) continue;
        const int width = program_.buffer(view).width;
        for_each_vector(program_, view, [&](Count, Count, int, Count offset) {
          const std::vector<double> expected(own[output].begin() + offset, own[output].begin() + offset + width);
          const double squared = squared_error(std::span(others[output]).subspan(offset, width), expected);
          if (std::isinf(squared)) {
            ++sums.non_finite;
            return;
          }
          sums.errors += squared;
          sums.norm += std::inner_product(expected.begin(), expected.end(), expected.begin(), 0.0);
        });
      }
      Sums all;
      for (const Sums& part : team_.concatenate(std::vector{sums})) {
        all = {all.errors + part.errors, all.norm + part.norm, all.non_finite + part.non_finite};
      }
      result.add_error(role, std::sqrt(all.errors / (all.norm > 0 ? all.norm : 1)), 0, all.non_finite);
    }
  }

 private:
  // Without the idle ranks.
  template <class T>
  std::vector<std::vector<T>> gather(const std::vector<T>& own) {
    team_.now("collecting results");
    std::vector<std::vector<T>> all = team_.gather(own);
    all.resize(std::min(all.size(), schedule_.programs.size()));
    return all;
  }

  bool starts_reference() {
    if (team_.rank() != 0) return false;
    team_.now("computing the reference");
    team_.suspend_deadline();
    return true;
  }

  void note_naive_share(RunResult& result) {
    double most = 0;
    for (const std::vector<double>& share : gather(std::vector{device_.naive_share()}))
      most = std::max(most, share.front());
    if (most < 0.01) return;
    result.notes.push_back(
        fmt::format("The slow naive kernel computed {} of a rank's pairs. cuDNN takes bf16 and fp16, head sizes that "
                    "are multiples of 8, and tiles of over 64 pairs with several keys and, except in decoding, several "
                    "queries.",
                    percent(most)));
  }

  Team& team_;
  const WholeSchedule& schedule_;
  RunOptions options_;
  Program idle_;
  const Program& program_;
  CudaDevice device_;
  Executor executor_;
};

}  // namespace

RunResult run_on_gpu(Gpu& gpu, const WholeSchedule& schedule, const RunOptions& options) {
  if (std::ssize(schedule.programs) > gpu.team.ranks()) {
    throw InputError(fmt::format("the schedule has {} ranks, but the launcher started {}; start a process for each",
                                 schedule.programs.size(), gpu.team.ranks()));
  }
  const double work = reference_work(schedule.attention);
  if (options.check == Check::whole && work > most_reference_work) {
    throw InputError(
        fmt::format("checking every value is {:.3g} times the most work that run takes on; shorten the sequence",
                    work / most_reference_work));
  }
  auto run = std::make_unique<RankRun>(gpu, schedule, options);
  RunResult result = run->time();
  if (options.check == Check::naive) {
    const Outputs outputs = run->outputs();
    run.reset();
    RankRun(gpu, schedule, {.kernel = AttentionKernel::naive, .seed = options.seed}).check_against_own(outputs, result);
  } else if (options.check == Check::whole || (options.check == Check::automatic && work <= slow_reference_work)) {
    run->check_whole(result);
  } else if (options.check != Check::none) {
    run->check_sampled(result);
  }
  return result;
}

}  // namespace seqplan::cuda
