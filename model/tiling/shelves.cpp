#include "model/tiling/shelves.hpp"

#include <algorithm>

namespace seqplan::tiling {

Shelves::Shelves(const Blocks& blocks, int rank, std::span<const Kernel> its_kernels) : blocks_(blocks) {
  std::array<Bundle, 2> own;
  for (int chunk = 0; chunk < std::ssize(blocks.chunks); ++chunk) {
    if (blocks.chunks[chunk].owner == rank) own.at(blocks.chunks[chunk].side).push_back(chunk);
  }
  for (const Bundle& shard : own) add_shelf(shard);

  std::vector<const Bundle*> bundles;
  for (const Kernel& kernel : its_kernels) {
    for (const Bundle& bundle : kernel.bundles) {
      if (shelf_of_.try_emplace(bundle).second) bundles.push_back(&bundle);
    }
  }
  std::ranges::stable_sort(bundles, std::greater<>(), &Bundle::size);
  for (const Bundle* bundle : bundles) {
    const auto found = std::ranges::find_if(
        shelves_, [&](const Bundle& shelf) { return !std::ranges::search(shelf, *bundle).empty(); });
    shelf_of_[*bundle] = found != shelves_.end() ? static_cast<int>(found - shelves_.begin()) : add_shelf(*bundle);
  }
}

int Shelves::add_shelf(const Bundle& contents) {
  const auto shelf = static_cast<int>(shelves_.size());
  shelves_.push_back(contents);
  for (const int chunk : contents) {
    if (homes_.try_emplace(chunk, shelf).second) filled_.insert({shelf, chunk});
  }
  return shelf;
}

Shelves::Place Shelves::place_on(int shelf, const Bundle& run) const {
  const Bundle& all = shelves_[shelf];
  const Count before = blocks_.rows_in({all.begin(), std::ranges::find(all, run.front())});
  return {shelf, {before, before + blocks_.rows_in(run)}};
}

std::vector<Bundle> Shelves::take_missing(const Bundle& bundle) {
  const int shelf = shelf_of_.at(bundle);
  std::vector<Bundle> runs;
  bool in_run = false;
  for (const int chunk : bundle) {
    const bool is_missing = filled_.insert({shelf, chunk}).second;
    if (is_missing && !in_run) runs.emplace_back();
    if (is_missing) runs.back().push_back(chunk);
    in_run = is_missing;
  }
  return runs;
}

}  // namespace seqplan::tiling
