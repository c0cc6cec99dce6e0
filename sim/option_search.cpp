#include "sim/option_search.hpp"

#include <algorithm>
#include <optional>
#include <tuple>

#include "model/scenario/load.hpp"
#include "model/strategy/compose.hpp"
#include "sim/predict.hpp"

namespace seqplan {
namespace {

// In operations, of which about half a million are timed in a second.
constexpr Count most_for_exhaustive_search = 200'000;
constexpr Count most_after_the_first_layout = 3'000'000;

struct Candidate {
  std::vector<std::size_t> picks;  // an index into each choice's values
  Count operations = 0;
  bool tried = false;
};

class OptionSearch {
 public:
  OptionSearch(Scenario scenario, Split split, bool prune, Rejections& rejected)
      : scenario_(std::move(scenario)), degrees_(split.settings()), prune_(prune), rejected_(rejected) {
    assign(scenario_, degrees_);
    choices_ = choices_of(scenario_);
  }

  SplitSearch run() && {
    std::vector<std::size_t> picks(choices_.size());
    do {
      admit(picks);
    } while (advance(picks));

    Count operations = 0;
    for (const Candidate& candidate : legal_) operations += candidate.operations;
    if (operations <= most_for_exhaustive_search) {
      for (Candidate& candidate : legal_) evaluate(candidate);
    } else {
      descend();
    }
    if (const auto untried = std::ranges::count(legal_, false, &Candidate::tried); untried > 0) {
      rejected_["combinations of options that were not tried"] += untried;
      result_.exhaustive = false;
    }
    if (best_) std::ranges::rotate(result_.priced, result_.priced.begin() + best_index_);
    if (best_)
      std::ranges::stable_sort(result_.priced.begin() + 1, result_.priced.end(), {},
                               [](const PricedLayout& each) { return std::pair(each.overflow, each.time); });
    return std::move(result_);
  }

 private:
  bool advance(std::vector<std::size_t>& picks) const {
    for (std::size_t choice = picks.size(); choice-- > 0;) {
      if (++picks[choice] < choices_[choice].values.size()) return true;
      picks[choice] = 0;
    }
    return false;
  }

  Entries apply(const std::vector<std::size_t>& picks) {
    Entries settings = degrees_;
    for (std::size_t choice = 0; choice < picks.size(); ++choice) {
      settings.push_back({std::string(choices_[choice].key), choices_[choice].values[picks[choice]]});
    }
    assign(scenario_, settings);
    return settings;
  }

  void admit(const std::vector<std::size_t>& picks) {
    apply(picks);
    // Inner sizes multiply only the p2p layouts.
    const RingOptions ring = scenario_.ring_in_force();
    if (ring.inner && ring.exchange != RingExchange::p2p && !scenario_.given.contains("ring.inner")) return;

    // And the heads in a gather multiply only the layouts that gather.
    const auto gather = std::ranges::find(choices_, "ring.heads_per_gather", &Choice::key) - choices_.begin();
    if (ring.exchange != RingExchange::all_gather && picks.at(gather) > 0) return;

    std::vector<Conflict> conflicts = layout_conflicts(scenario_);
    if (!conflicts.empty()) {
      ++rejected_[conflicts.front().reason];
      if (result_.conflicts.empty() || conflicts.size() < result_.conflicts.size())
        result_.conflicts = std::move(conflicts);
    } else if (const Count operations = operations_to_time(scenario_, Engine::analytical);
               operations > largest_schedule) {
      ++rejected_[std::string(too_large_to_time)];
    } else {
      legal_.push_back({picks, operations});
    }
  }

  void evaluate(Candidate& candidate) {
    candidate.tried = true;
    Entries settings = apply(candidate.picks);
    if (prune_ && best_ && best().overflow == Bytes() && lower_bound() >= best().time) {
      ++rejected_[std::string(slower_option)];
      return;
    }
    const auto [time, memory] = estimate(scenario_);
    result_.priced.push_back({std::move(settings), time, std::max(Bytes(), memory.peak - memory.capacity)});
    spent_ += best_ ? candidate.operations : 0;
    if (!best_ || result_.priced.back().beats(best())) {
      best_ = candidate.picks;
      best_index_ = std::ssize(result_.priced) - 1;
    }
  }

  // The other options change a rank's kernels only by adding some, so the plainest layout's bound holds for them all.
  Seconds lower_bound() {
    // A tiling's kernels also depend on where its ranks are.
    const bool placed_first = scenario_.tiling.degree > 1 && scenario_.parallel.placement == Placement::ring_first;
    const auto [bound, is_new] =
        bounds_.try_emplace({scenario_.ring.layout, scenario_.ring.exchange, scenario_.ring.heads_per_gather,
                             scenario_.ulysses.chunks, placed_first});
    if (is_new) {
      Scenario plain = scenario_;
      plain.ring.inner.reset();
      bound->second = time_without_attention_exchanges(plain);
    }
    return bound->second;
  }

  [[nodiscard]] const PricedLayout& best() const { return result_.priced[best_index_]; }

  [[nodiscard]] bool differ_only_in(bool ulysses, const std::vector<std::size_t>& a,
                                    const std::vector<std::size_t>& b) const {
    for (std::size_t choice = 0; choice < a.size(); ++choice) {
      if (a[choice] != b[choice] && choices_[choice].key.starts_with("ulysses.") != ulysses) return false;
    }
    return true;
  }

  void descend() {
    evaluate(legal_.front());
    for (std::vector<std::size_t> before; before != *best_;) {
      before = *best_;
      for (const bool ulysses : {false, true}) {
        const std::vector<std::size_t> centre = *best_;
        for (Candidate& candidate : legal_) {
          const bool affordable = spent_ + candidate.operations <= most_after_the_first_layout;
          if (!candidate.tried && affordable && differ_only_in(ulysses, centre, candidate.picks)) evaluate(candidate);
        }
      }
    }
  }

  Scenario scenario_;
  Entries degrees_;
  bool prune_;
  Rejections& rejected_;
  std::vector<Choice> choices_;
  std::vector<Candidate> legal_;
  std::optional<std::vector<std::size_t>> best_;
  std::map<std::tuple<RingLayout, RingExchange, std::optional<int>, int, bool>, Seconds> bounds_;
  Count best_index_ = 0;
  Count spent_ = 0;
  SplitSearch result_;
};

}  // namespace

bool PricedLayout::beats(const PricedLayout& other) const {
  return overflow != other.overflow ? overflow < other.overflow : time < other.time * (1 - 1e-9);
}

SplitSearch search_options(const Scenario& scenario, Split split, bool prune, Rejections& rejected) {
  return OptionSearch(scenario, split, prune, rejected).run();
}

}  // namespace seqplan
