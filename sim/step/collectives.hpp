// The exchanges of a step outside attention, on the same links and curves as attention's. Every group of the layout
// runs the same collective at once, and the slowest sets the time.
#pragma once

#include <map>
#include <string>
#include <tuple>
#include <vector>

#include "model/cost/profile.hpp"
#include "sim/step/ledger.hpp"

namespace seqplan {

class Collectives {
 public:
  Collectives(const Scenario& scenario, const Profile& profile);

  // `group` is that of GPU 0. `bytes` is the whole tensor: before it is reduced and scattered, or once it is gathered.
  Traffic all_gather(Group group, double bytes) { return timed(Algorithm::ring, group, bytes); }
  Traffic reduce_scatter(Group group, double bytes) { return all_gather(group, bytes); }
  Traffic all_reduce(Group group, double bytes) { return timed(Algorithm::all_reduce, group, bytes) * 2; }
  // `bytes` is all that a member sends, to itself too.
  Traffic all_to_all(Group group, double bytes) { return timed(Algorithm::all_to_all, group, bytes); }
  // Each GPU sends `bytes` to its counterpart in the next pipeline stage.
  Traffic to_next_stage(double bytes);

  [[nodiscard]] CurvesUsed curves_used() const { return links_.curves_used(); }

 private:
  Traffic timed(Algorithm algorithm, Group group, double bytes);
  std::vector<Flow> flows_of(Algorithm algorithm, Group group, Bytes part);
  [[nodiscard]] Seconds tree_latency(Group group) const;

  int gpus_;
  int stage_gpus_;

  bool knows_all_reduce_;  // from a calibration between nodes
  LinkCurves curves_;
  LinkCosts links_;
  std::map<std::tuple<Algorithm, Group, Count>, Seconds> known_;
};

}  // namespace seqplan
