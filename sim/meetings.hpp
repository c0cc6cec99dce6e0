// A message or a collective, as the event engine runs it: a rendezvous of its parties, and then its flows.
#pragma once

#include <vector>

#include "sim/tasks.hpp"
#include "sim/timeline.hpp"

namespace seqplan {

struct Meeting {
  std::vector<TaskRef> parties;
  std::vector<Flow> flows;
};

// Every rank must stand for itself.
std::vector<Meeting> meetings_of(const PricedRanks& ranks, LinkCosts& links, Aggregation aggregation);

}  // namespace seqplan
