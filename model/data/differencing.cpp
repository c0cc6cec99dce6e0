#include "model/data/differencing.hpp"

#include <algorithm>
#include <functional>
#include <ranges>
#include <utility>

namespace seqplan {
namespace {

// Items that will share a part, as a linked list of ids.
struct Subset {
  std::uint64_t sum = 0;
  int count = 0;
  int first = 0;
  int last = 0;

  // Written out, since the default comparison takes much of the time.
  bool operator<(const Subset& other) const {
    return sum != other.sum ? sum < other.sum : std::pair(count, first) < std::pair(other.count, other.first);
  }
  bool operator>(const Subset& other) const { return other < *this; }
};

Subset subset_of(const Weighted& item) { return {item.weight, 1, item.id, item.id}; }

// How far a split is from even. The widest two are always joined next.
struct Width {
  std::uint64_t spread = 0;
  Subset heaviest;

  bool operator<(const Width& other) const {
    return spread != other.spread ? spread < other.spread : heaviest < other.heaviest;
  }
};

Width width_of(const Weighted& single) { return {single.weight, subset_of(single)}; }

// A split of some of the items. Only the subsets that hold any are kept, so that its cost does not grow with the parts.
struct PartialSplit {
  std::vector<Subset> subsets;  // a heap with the lightest on top, as an ascending list is too
  Width width;

  bool operator<(const PartialSplit& other) const { return width < other.width; }

  Subset take_lightest() {
    std::ranges::pop_heap(subsets, std::greater());
    const Subset lightest = subsets.back();
    subsets.pop_back();
    return lightest;
  }
};

class Differencing {
 public:
  Differencing(std::span<const Weighted> items, int parts) : single_(items), parts_(parts), next_(items.size(), -1) {}

  // Each run of as many neighbours as there are parts starts as one split. The lightest run may be short.
  void deal_evenly() {
    while (!single_.empty()) put_back(take_singles(std::min(parts_, single_.size())));
  }

  std::vector<int> finish() && {
    PartialSplit widest = take_widest();
    while (!single_.empty() || !splits_.empty()) {
      if (!is_widest(widest.width)) {
        put_back(std::move(widest));
        widest = take_widest();
      } else if (singles_are_widest(1)) {
        const Subset single = subset_of(single_.back());
        single_ = single_.first(single_.size() - 1);
        add(widest, is_full(widest) ? united(widest.take_lightest(), single) : single);
      } else {
        join(widest, take_widest());
      }
    }
    std::ranges::sort(widest.subsets, std::greater());
    std::vector<int> part_of(next_.size());
    for (int part = 0; part < std::ssize(widest.subsets); ++part) {
      for (int id = widest.subsets[part].first; id >= 0; id = next_[id]) part_of[id] = part;
    }
    return part_of;
  }

 private:
  [[nodiscard]] bool is_full(const PartialSplit& split) const { return split.subsets.size() == parts_; }
  [[nodiscard]] bool beats_splits(const Width& width) const { return splits_.empty() || splits_.front().width < width; }
  [[nodiscard]] bool is_widest(const Width& width) const {
    return beats_splits(width) && (single_.empty() || width_of(single_.back()) < width);
  }
  [[nodiscard]] bool singles_are_widest(std::size_t count) const {
    return single_.size() >= count && beats_splits(width_of(single_[single_.size() - count]));
  }

  // `changed` is its heaviest subset, if that has changed.
  void update_width(PartialSplit& split, const Subset& changed) const {
    const Subset heaviest = std::max(split.width.heaviest, changed);
    split.width = {heaviest.sum - (is_full(split) ? split.subsets.front().sum : 0), heaviest};
  }

  void add(PartialSplit& split, const Subset& subset) const {
    split.subsets.push_back(subset);
    std::ranges::push_heap(split.subsets, std::greater());
    update_width(split, subset);
  }

  PartialSplit take_singles(std::size_t count) {
    PartialSplit split{std::vector<Subset>(count)};
    std::ranges::transform(single_.last(count), split.subsets.begin(), subset_of);
    single_ = single_.first(single_.size() - count);
    update_width(split, split.subsets.back());
    return split;
  }

  void put_back(PartialSplit split) {
    splits_.push_back(std::move(split));
    std::ranges::push_heap(splits_, std::less());
  }

  // Singles that would fill a split one by one come at once.
  PartialSplit take_widest() {
    if (singles_are_widest(1)) return take_singles(singles_are_widest(parts_) ? parts_ : 1);
    std::ranges::pop_heap(splits_, std::less());
    PartialSplit split = std::move(splits_.back());
    splits_.pop_back();
    return split;
  }

  Subset united(const Subset& a, const Subset& b) {
    next_[a.last] = b.first;
    return {a.sum + b.sum, a.count + b.count, a.first, b.last};
  }

  // The heaviest subset of one meets the lightest of the other, and so on.
  void join(PartialSplit& split, PartialSplit other) {
    if (is_full(split) && is_full(other)) {
      const auto sort = [](std::vector<Subset>& subsets) { std::ranges::sort(subsets, std::less()); };
      sort(split.subsets);
      sort(other.subsets);
      std::ranges::transform(split.subsets, other.subsets | std::views::reverse, split.subsets.begin(),
                             [&](const Subset& a, const Subset& b) { return united(a, b); });
      sort(split.subsets);
      update_width(split, split.subsets.back());
      return;
    }
    // Only the lightest of each meet any items.
    met_.clear();
    for (auto both = split.subsets.size() + other.subsets.size(); both > parts_; --both)
      met_.push_back(split.take_lightest());
    for (Subset& subset : std::views::reverse(met_)) subset = united(subset, other.take_lightest());
    if (split.subsets.size() < other.subsets.size()) std::swap(split, other);
    for (const Subset& subset : other.subsets) add(split, subset);
    for (const Subset& subset : met_) add(split, subset);
  }

  std::span<const Weighted> single_;  // the items that are in no split yet
  std::size_t parts_;
  std::vector<int> next_;             // in an id's subset
  std::vector<PartialSplit> splits_;  // a heap with the widest on top
  std::vector<Subset> met_;
};

}  // namespace

std::vector<int> split_by_differencing(std::span<const Weighted> items, int parts, bool equal_counts) {
  if (items.empty() || parts == 1) return std::vector<int>(items.size());
  Differencing differencing(items, parts);
  if (equal_counts) differencing.deal_evenly();
  return std::move(differencing).finish();
}

}  // namespace seqplan
