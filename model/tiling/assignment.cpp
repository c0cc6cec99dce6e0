#include "model/tiling/assignment.hpp"

#include <algorithm>

namespace seqplan::tiling {

double Problem::cost(double work, double traffic) const {
  return most_work ? traffic : std::max(work, traffic) + unhidden_share * std::min(work, traffic);
}

Loads::Loads(const Problem& problem, const Assignment& assignment)
    : problem_(problem),
      assignment_(assignment),
      loads_(problem.units.size()),
      uses_(problem.chunks.size() * problem.units.size()) {
  for (int block = 0; block < std::ssize(assignment); ++block) count(block, assignment[block], 1);
}

Score score_of(const Problem& problem, const Loads& loads) {
  double excess = 0;
  double work = 0;
  double traffic = 0;
  for (std::size_t index = 0; index < problem.units.size(); ++index) {
    const Loads::Load& load = loads.of_units()[index];
    const Problem::Unit& unit = problem.units[index];
    excess += std::max(0.0, load.work - problem.most_work.value_or(load.work));
    work = std::max(work, load.work / unit.speed);
    traffic = std::max(traffic, std::max(load.sent, load.received) / unit.bandwidth);
  }
  return {excess, problem.cost(work, traffic)};
}

Score score_of(const Problem& problem, const Assignment& assignment) {
  return score_of(problem, Loads(problem, assignment));
}

}  // namespace seqplan::tiling
