#include "sim/plan.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "model/base/error.hpp"
#include "model/base/parallel.hpp"
#include "model/base/text.hpp"
#include "model/scenario/load.hpp"
#include "model/tiling/planner.hpp"

namespace seqplan {
namespace {

constexpr std::string_view slower_split = "slower than those listed";
constexpr std::string_view too_big = "does not fit in memory";

// The event engine may reorder layouts that are this close in the analytical one.
constexpr double close_call = 1.05;

// Equal for times that differ only by rounding, so that a stable sort keeps the plainer layout first.
double rank_of(Seconds time) { return std::round(std::log(time.value()) * 1e8); }

class Planner {
 public:
  Planner(const Scenario& scenario, int top) : scenario_(scenario), top_(top) {}

  Planning run(std::optional<Engine> engine) && {
    const std::vector<Split> splits = splits_of(scenario_);
    for (auto first = splits.begin(), last = first; first != splits.end(); first = last) {
      last = std::find_if(first, splits.end(), [&](const Split& split) { return split.ranks() != first->ranks(); });
      search({first, last}, splits.size() == 1);
    }
    if (fitting_.empty() && !nearest_miss_) refuse();

    while (std::ssize(fitting_) > top_ &&
           (std::ssize(fitting_) > 2 * top_ || fitting_.back().time > fitting_[top_ - 1].time * close_call)) {
      fitting_.pop_back();
      reject(slower_split);
    }
    std::vector<Plan>& plans = planning_.plans;
    for (const PricedLayout& layout : fitting_) plans.push_back(plan_of(layout));
    if (plans.empty()) planning_.nearest_miss = plan_of(*nearest_miss_);
    const bool all_small =
        std::ranges::all_of(plans, [](const Plan& each) { return default_engine(each.scenario) == Engine::event; });
    for (Plan& each : plans)
      each.result = predict(each.scenario, engine.value_or(all_small ? Engine::event : Engine::analytical));
    if (std::optional<Plan>& miss = planning_.nearest_miss)
      miss->result = predict(miss->scenario, engine.value_or(default_engine(miss->scenario)));

    std::ranges::stable_sort(plans, {}, [](const Plan& each) { return rank_of(each.result.time()); });
    for (; std::ssize(plans) > top_; plans.pop_back()) reject(slower_split);
    return std::move(planning_);
  }

 private:
  void reject(std::string_view reason, Count layouts = 1) { planning_.rejected[std::string(reason)] += layouts; }

  // Splits of equally many GPUs have the same floor, so none could prune another, and they are searched side by side.
  void search(std::span<const Split> splits, bool list_options) {
    if (std::ssize(fitting_) >= top_ && floor_of(splits.front()) > fitting_[top_ - 1].time * close_call) {
      reject(slower_split, std::ssize(splits));
      return;
    }
    std::vector<std::pair<SplitSearch, Rejections>> results(splits.size());
    for_each_in_parallel(splits.size(), [&](std::size_t index) {
      auto& [found, rejections] = results[index];
      try {
        found = search_options(scenario_, splits[index], !list_options, rejections);
      } catch (const tiling::TooLarge& refusal) {
        ++rejections["too large for a tiling's integer program"];
        found.conflicts = {{.keys = {"tiling.degree"}, .message = refusal.what()}};
      }
    });
    for (auto& [found, rejections] : results) {
      for (const auto& [reason, layouts] : rejections) reject(reason, layouts);
      include(std::move(found), list_options);
    }
  }

  void include(SplitSearch found, bool list_options) {
    planning_.exhaustive &= found.exhaustive;
    if (!found.conflicts.empty() && (conflicts_.empty() || found.conflicts.size() < conflicts_.size())) {
      conflicts_ = std::move(found.conflicts);
    }
    for (const PricedLayout& layout : found.priced) {
      if (layout.overflow > Bytes()) {
        reject(too_big);
        if (!nearest_miss_ || layout.beats(*nearest_miss_)) nearest_miss_ = layout;
      } else if (list_options || &layout == &found.priced.front()) {
        fitting_.push_back(layout);
      } else {
        reject(slower_option);
      }
    }
    std::ranges::stable_sort(fitting_, {}, [](const PricedLayout& each) { return rank_of(each.time); });
  }

  [[nodiscard]] Seconds floor_of(Split split) const {
    Scenario scenario = scenario_;
    assign(scenario, split.settings());
    return flop_floor(scenario);
  }

  [[nodiscard]] Plan plan_of(const PricedLayout& layout) const {
    Plan result{layout.settings, scenario_};
    assign(result.scenario, layout.settings);
    return result;
  }

  [[noreturn]] void refuse() const {
    std::vector<std::string> mistakes;
    if (planning_.rejected.contains(std::string(too_large_to_time))) {
      throw InputError(
          fmt::format("{}: every layout that the pinned keys allow has over {} operations to time; lower ring.degree",
                      scenario_.file, with_commas(largest_schedule)));
    }
    mistakes.reserve(conflicts_.size());
    for (const Conflict& conflict : conflicts_) mistakes.push_back(mistake_of(scenario_, conflict));
    throw InputError(mistakes);
  }

  const Scenario& scenario_;
  Count top_;
  Planning planning_;
  std::vector<PricedLayout> fitting_;
  std::optional<PricedLayout> nearest_miss_;
  std::vector<Conflict> conflicts_;
};

}  // namespace

Planning plan(const Scenario& scenario, std::optional<Engine> engine, int top) {
  return Planner(scenario, top).run(engine);
}

}  // namespace seqplan
