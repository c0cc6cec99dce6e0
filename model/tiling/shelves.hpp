// Where one rank keeps the inputs of its kernels. A kernel needs each of its bundles in consecutive rows, so a shelf is
// a buffer for several chunks. A chunk that arrives lands on the largest shelf that has it, and is copied to any other.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "model/tiling/fusion.hpp"

namespace seqplan::tiling {

class Shelves {
 public:
  struct Place {
    int shelf = 0;
    Range rows;
  };

  // The first two shelves are the rank's own shards, by side.
  Shelves(const Blocks& blocks, int rank, std::span<const Kernel> its_kernels);

  [[nodiscard]] const Bundle& contents(int shelf) const { return shelves_[shelf]; }
  [[nodiscard]] Place home_of(int chunk) const { return place_on(homes_.at(chunk), {chunk}); }
  [[nodiscard]] Place place_of(const Bundle& bundle) const { return place_on(shelf_of_.at(bundle), bundle); }
  [[nodiscard]] Place place_on(int shelf, const Bundle& run) const;

  // The runs of the bundle's chunks that have yet to be copied to its shelf. From now on they count as there.
  std::vector<Bundle> take_missing(const Bundle& bundle);

 private:
  int add_shelf(const Bundle& contents);

  const Blocks& blocks_;
  std::vector<Bundle> shelves_;
  std::map<Bundle, int> shelf_of_;
  std::map<int, int> homes_;
  std::set<std::pair<int, int>> filled_;  // shelves and chunks
};

}  // namespace seqplan::tiling
