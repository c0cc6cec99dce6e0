#include "model/schedule/slots.hpp"

#include <algorithm>
#include <bit>
#include <cstdint>
#include <iterator>

#include "model/base/small_vector.hpp"

namespace seqplan {
namespace {

// A slot's buffers, by first use.
using Tenants = SmallVector<const Lifetime*, 16>;

// The caller owns the inputs and the outputs, so neither is overwritten. An output may take over a slot, though.
bool precedes(const Lifetime& earlier, const Lifetime& later) {
  return !earlier.is_input && !earlier.is_output && !later.is_input && later.ended_before.covers(earlier.last_use);
}

// False if there is no room.
bool move_in(Tenants& tenants, const Lifetime& lifetime) {
  const bool is_last = tenants.back()->first_use < lifetime.first_use;
  const auto next =
      is_last ? tenants.end() : std::ranges::lower_bound(tenants, lifetime.first_use, {}, &Lifetime::first_use);
  if (!is_last && !precedes(lifetime, **next)) return false;
  if (next != tenants.begin() && !precedes(**std::prev(next), lifetime)) return false;
  if (is_last || (*next)->first_use != lifetime.first_use) tenants.insert(next, &lifetime);
  return true;
}

// A bit for each of 64 evenly spaced operations, set if the buffer is in use across it. Buffers with a bit in common
// cannot share a slot, which rules out most slots at a glance.
using Moments = std::uint64_t;

Moments moments_of(const Lifetime& lifetime, std::size_t operations) {
  constexpr Moments all = ~Moments{0};
  if (lifetime.is_input) return all;
  const auto spacing_bits = static_cast<int>(std::bit_width(operations / 64));
  const int first = ((lifetime.first_use - 1) >> spacing_bits) + 1;
  const int last = lifetime.is_output ? 63 : lifetime.last_use.latest() >> spacing_bits;
  return lifetime.first_use < 0 || first > last ? 0 : (all << first) & (all >> (63 - last));
}

// The largest go first, so that a slot never has to grow.
std::vector<BufferId> largest_first(const Program& program) {
  std::vector<Bytes> sizes(program.buffers.size());
  std::vector<BufferId> order(sizes.size());
  for (BufferId id = 0; id < std::ssize(sizes); ++id) {
    sizes[id] = program.bytes(program.whole(id));
    order[id] = id;
  }
  std::ranges::stable_sort(order, std::greater<>(), [&](BufferId id) { return sizes[id]; });
  return order;
}

}  // namespace

void place_in_slots(Program& program, const std::vector<Lifetime>& lifetimes) {
  program.slots.clear();
  program.slots.reserve(32);
  SmallVector<Tenants, 32> tenants;
  SmallVector<Moments, 32> taken;
  for (const BufferId id : largest_first(program)) {
    const Lifetime& lifetime = lifetimes[id];
    const Bytes size = program.bytes(program.whole(id));
    const Moments moments = moments_of(lifetime, program.operations.size());
    const bool callers = lifetime.is_input || lifetime.is_output;
    std::size_t slot = 0;
    // The caller's tensors get slots of their own size, which keeps them apart in the memory report.
    while (slot < taken.size() && ((taken[slot] & moments) != 0 || (callers && program.slots[slot].size != size) ||
                                   !move_in(tenants[slot], lifetime))) {
      ++slot;
    }
    if (slot == taken.size()) {
      tenants.emplace_back().push_back(&lifetime);
      taken.push_back(0);
      program.slots.push_back({size});
    }
    taken[slot] |= moments;
    program.slots[slot].holds_input_or_output |= callers;
    program.buffers[id].slot = static_cast<int>(slot);
  }
}

}  // namespace seqplan
