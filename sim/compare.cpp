#include "sim/compare.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>

#include "model/base/error.hpp"
#include "model/base/parallel.hpp"
#include "model/base/watcher.hpp"
#include "model/scenario/prices.hpp"

namespace seqplan {
namespace {

void refuse_different_kinds(const std::vector<Scenario>& scenarios) {
  const Scenario& first = scenarios.front();
  for (const Scenario& other : scenarios) {
    if (other.workload.kind == first.workload.kind) continue;
    throw InputError(fmt::format("{}: workload.kind: {} cannot be compared with the {} of {}", other.file,
                                 name_of(other.workload.kind), name_of(first.workload.kind), first.file));
  }
}

// Of the options for which `figure` gives one. The first of equals.
template <class Figure>
std::optional<std::size_t> index_of_least(const std::vector<ComparedOption>& options, Figure figure) {
  std::optional<std::size_t> least;
  for (std::size_t index = 0; index < options.size(); ++index) {
    if (!options[index].bill || !figure(options[index])) continue;
    if (!least || *figure(options[index]) < *figure(options[*least])) least = index;
  }
  return least;
}

std::optional<BreakEven> break_even_with(std::optional<std::size_t> rival, const ComparedOption& option,
                                         const std::vector<ComparedOption>& options) {
  if (!rival || &options[*rival] == &option || !options[*rival].bill->per_unit) return {};
  const double price = *options[*rival].bill->per_unit / option.bill->gpu_hours_per_unit;
  const Cluster& cluster = option.best().scenario.cluster;
  return BreakEven{*rival, price, cluster.price_per_node ? node_price_for(cluster, price) : std::nullopt};
}

}  // namespace

Comparison compare(const std::vector<Scenario>& scenarios, const Goal& goal, std::optional<Engine> engine) {
  refuse_different_kinds(scenarios);
  Comparison comparison{std::vector<ComparedOption>(scenarios.size())};
  std::vector<ComparedOption>& options = comparison.options;
  const Progress progress("planning options", std::ssize(options));
  std::atomic<Count> done = 0;
  progress.reached(0);
  for_each_in_parallel(options.size(), [&](std::size_t index) {
    options[index].planning = plan(scenarios[index], goal, engine);
    progress.reached(++done);
  });
  const bool any_analytical = std::ranges::any_of(options, [](const ComparedOption& option) {
    return !option.planning.plans.empty() && option.best().result.engine == Engine::analytical;
  });
  for (ComparedOption& option : options) {
    if (any_analytical) rank_again(option.planning, Engine::analytical);
    if (!option.planning.plans.empty()) option.bill = bill_of(option.best().scenario, option.best().result);
  }

  comparison.baseline = index_of_least(options, [](const ComparedOption&) { return std::optional(0); });
  comparison.fastest =
      index_of_least(options, [](const ComparedOption& each) { return std::optional(each.bill->time_per_unit); });
  comparison.cheapest = index_of_least(options, [](const ComparedOption& each) { return each.bill->per_unit; });
  for (ComparedOption& option : options) {
    if (!option.bill || option.bill->gpu_hours_per_unit == 0) continue;
    option.price_ratio = options[*comparison.baseline].bill->gpu_hours_per_unit / option.bill->gpu_hours_per_unit;
    const auto cost_of_other = [&](const ComparedOption& other) {
      return &other == &option ? std::nullopt : other.bill->per_unit;
    };
    option.break_even = break_even_with(index_of_least(options, cost_of_other), option, options);
    option.against_baseline = break_even_with(comparison.baseline, option, options);
  }
  return comparison;
}

}  // namespace seqplan
