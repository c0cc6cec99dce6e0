#include "sim/buying/sweep_winners.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <utility>

#include "model/base/parallel.hpp"
#include "model/base/watcher.hpp"
#include "sim/advice/close_call.hpp"

namespace seqplan {
namespace {

using Indices = std::vector<std::size_t>;

// Each takes about ten more points.
constexpr int most_crossings_to_find = 8;
constexpr double crossing_precision = 1.05;

template <class Wanted>
Indices axes_that(const Sweep& sweep, Wanted wanted) {
  Indices found;
  for (std::size_t axis = 0; axis < sweep.request.axes.size(); ++axis) {
    if (sweep.request.axes[axis].values.size() > 1 && wanted(sweep.request.axes[axis], axis)) found.push_back(axis);
  }
  return found;
}

class Judge {
 public:
  explicit Judge(const Sweep& sweep) : sweep_(sweep) {
    candidates_ = axes_that(sweep, [](const SweepAxis& axis, std::size_t) { return axis.is_layout(); });
    const Indices words =
        axes_that(sweep, [](const SweepAxis& axis, std::size_t) { return axis.scale == SweepAxis::Scale::words; });
    if (candidates_.empty()) candidates_ = words;
  }

  Winners run() && {
    Winners winners{candidates_};
    if (candidates_.empty() && !sweep_.request.plans_each) return winners;
    const auto is_condition = [&](const SweepAxis&, std::size_t axis) {
      return std::ranges::find(candidates_, axis) == candidates_.end();
    };
    const Indices conditions = axes_that(sweep_, is_condition);
    Indices along = axes_that(sweep_, [&](const SweepAxis& axis, std::size_t index) {
      return is_condition(axis, index) && axis.scale != SweepAxis::Scale::words;
    });
    if (along.empty() && !conditions.empty()) along = {conditions.front()};
    for (const std::size_t axis : along) add_slices(winners.slices, axis);
    if (along.empty()) {
      Indices all(sweep_.points.size());
      std::iota(all.begin(), all.end(), 0);
      winners.slices.push_back({{}, {range_among(all)}});
    }
    winners.points = std::move(winning_);
    return winners;
  }

 private:
  WinningRange range_among(Indices field) {
    const std::size_t any = field.front();
    std::erase_if(field, [&](std::size_t point) { return !sweep_.points[point].acceptable; });
    if (field.empty()) return {any, any};
    const auto score = [&](std::size_t point) { return sweep_.score_of(sweep_.points[point]); };
    std::size_t best = field.front();
    for (const std::size_t point : field) best = sweep_.beats(sweep_.points[point], sweep_.points[best]) ? point : best;
    const bool close = std::ranges::any_of(field, [&](std::size_t point) {
      return point != best && too_close_to_call(sweep_.points[point].layout.value().result, score(point),
                                                sweep_.points[best].layout.value().result, score(best));
    });
    winning_.insert(best);
    return {.first = best, .last = best, .has_winner = true, .close_from = close ? std::optional(best) : std::nullopt};
  }

  [[nodiscard]] bool same_winner(const WinningRange& a, const WinningRange& b) const {
    if (!a.has_winner || !b.has_winner) return a.has_winner == b.has_winner;
    const SweepPoint& one = sweep_.points[a.last];
    const SweepPoint& other = sweep_.points[b.first];
    if (!candidates_.empty())
      return std::ranges::all_of(candidates_, [&](std::size_t axis) { return one.at[axis] == other.at[axis]; });
    Split split = Split::of(one.layout->scenario);
    split.micro_batch = other.layout->scenario.training.micro_batch;
    split.token_budget = other.layout->scenario.batching.token_budget;
    return split == Split::of(other.layout->scenario) &&
           one.layout->scenario.software.preset == other.layout->scenario.software.preset;
  }

  void add_slices(std::vector<GridSlice>& slices, std::size_t axis) {
    // By the other conditions, and then by this one.
    std::map<Indices, std::map<double, Indices>> fields;
    const std::vector<double>& numbers = sweep_.request.axes[axis].numbers;
    for (std::size_t point = 0; point < sweep_.points.size(); ++point) {
      Indices held = sweep_.points[point].at;
      const std::size_t value = std::exchange(held[axis], 0);
      for (const std::size_t candidate : candidates_) held[candidate] = 0;
      fields[held][numbers.empty() ? static_cast<double>(value) : numbers[value]].push_back(point);
    }
    for (const auto& [held, by_value] : fields) {
      std::vector<WinningRange>& ranges = slices.emplace_back(GridSlice{axis}).ranges;
      for (const auto& [value, field] : by_value) {
        WinningRange next = range_among(field);
        if (!ranges.empty() && same_winner(ranges.back(), next)) {
          ranges.back().last = next.last;
          if (!next.close_from || !ranges.back().close_from) ranges.back().close_from = next.close_from;
          continue;
        }
        if (!ranges.empty()) next.from_tokens = crossing(ranges.back(), next, axis);
        ranges.push_back(next);
      }
    }
  }

  // Bisects between two neighbouring values, with those two candidates alone.
  std::optional<Count> crossing(const WinningRange& before, const WinningRange& after, std::size_t axis) {
    const SweepAxis& along = sweep_.request.axes[axis];
    if (along.scale != SweepAxis::Scale::tokens || candidates_.empty() || !before.has_winner || !after.has_winner)
      return {};
    const std::array candidates{&sweep_.points[before.last], &sweep_.points[after.first]};
    double low = along.numbers[candidates[0]->at[axis]];
    double high = along.numbers[candidates[1]->at[axis]];
    if (low <= 0 || high <= low || ++crossings_ > most_crossings_to_find) return {};
    for (Count tries = 0; high > low * crossing_precision && high > low + 1; progress_.reached(++tries)) {
      // Round lengths, since padding would blur the result.
      const double grain = std::exp2(std::max(0.0, std::floor(std::log2(low)) - 6));
      const double middle = std::clamp(std::round(std::sqrt(low * high) / grain) * grain, low + 1, high - 1);
      std::array<SweepPoint, 2> points;
      for_each_in_parallel(points.size(), [&](std::size_t index) {
        std::vector<std::string> assignments = sweep_.assignments_at(*candidates.at(index));
        assignments.push_back(fmt::format("{}={:.0f}", along.key, middle));
        points.at(index) = sweep_.evaluate(assignments);
      });
      if (!points[0].acceptable && !points[1].acceptable) return {};
      const bool holds = points[0].acceptable && (!points[1].acceptable || !sweep_.beats(points[1], points[0]));
      (holds ? low : high) = middle;
    }
    return std::llround(std::sqrt(low * high));
  }

  const Sweep& sweep_;
  Indices candidates_;
  std::set<std::size_t> winning_;
  int crossings_ = 0;
  Progress progress_{"finding where the winner changes"};
};

}  // namespace

Winners winners_of(const Sweep& sweep) { return Judge(sweep).run(); }

}  // namespace seqplan
