#include "model/schedule/slots.hpp"

#include <algorithm>
#include <iterator>
#include <map>
#include <numeric>

namespace seqplan {
namespace {

// A slot's buffers, by first use.
using Tenants = std::map<int, const Lifetime*>;

// The caller owns the inputs and the outputs, so neither is overwritten. An output may take over a slot, though.
bool precedes(const Lifetime& earlier, const Lifetime& later) {
  return !earlier.is_input && !earlier.is_output && !later.is_input && later.ended_before.covers(earlier.last_use);
}

bool has_room(const Tenants& tenants, const Lifetime& lifetime) {
  const auto next = tenants.lower_bound(lifetime.first_use);
  if (next != tenants.end() && !precedes(lifetime, *next->second)) return false;
  return next == tenants.begin() || precedes(*std::prev(next)->second, lifetime);
}

}  // namespace

void StreamClock::include(const StreamClock& other) {
  for (int stream = 0; stream < stream_count; ++stream) (*this)[stream] = std::max((*this)[stream], other[stream]);
}

void StreamClock::restrict_to(const StreamClock& other) {
  for (int stream = 0; stream < stream_count; ++stream) (*this)[stream] = std::min((*this)[stream], other[stream]);
}

bool StreamClock::covers(const StreamClock& other) const {
  return std::ranges::equal(operations_, other.operations_, std::greater_equal<>());
}

void Lifetime::add_use(int operation, Stream stream, const StreamClock& ended) {
  if (first_use < 0) {
    first_use = operation;
    ended_before = ended;
  }
  ended_before.restrict_to(ended);
  last_use[index_of(stream)] = operation;
}

void place_in_slots(Program& program, const std::vector<Lifetime>& lifetimes) {
  std::vector<Bytes> sizes;
  sizes.reserve(program.buffers.size());
  for (BufferId id = 0; id < std::ssize(program.buffers); ++id) sizes.push_back(program.bytes(program.whole(id)));

  // The largest go first, so that a slot never has to grow.
  std::vector<BufferId> order(sizes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater<>(), [&](BufferId id) { return sizes[id]; });

  std::vector<Tenants> slots;
  for (const BufferId id : order) {
    const Lifetime& lifetime = lifetimes[id];
    const bool callers = lifetime.is_input || lifetime.is_output;
    std::size_t slot = 0;
    // The caller's tensors get slots of their own size, which keeps them apart in the memory report.
    while (slot < slots.size() &&
           ((callers && program.slots[slot].size != sizes[id]) || !has_room(slots[slot], lifetime))) {
      ++slot;
    }
    if (slot == slots.size()) {
      slots.emplace_back();
      program.slots.push_back({sizes[id]});
    }
    slots[slot].emplace(lifetime.first_use, &lifetime);
    program.slots[slot].holds_input_or_output |= callers;
    program.buffers[id].slot = static_cast<int>(slot);
  }
}

}  // namespace seqplan
