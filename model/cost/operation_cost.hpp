// What an operation costs on the host and, for a kernel, on the device. Both engines use these and nothing else.
#pragma once

#include "model/cost/profile.hpp"
#include "model/schedule/program.hpp"

namespace seqplan {

struct KernelCost {
  Seconds time;
  double slowdown = 0;  // while an exchange runs beside it
  Count pairs = 0;
  Bytes workspace;
};

class OperationCosts {
 public:
  explicit OperationCosts(const Scenario& scenario);

  [[nodiscard]] const Profile& profile() const { return profile_; }
  [[nodiscard]] Seconds host_time(const Action& action, int rank) const;
  [[nodiscard]] KernelCost kernel(const Program& program, const Mask& mask, const Action& action) const;

 private:
  [[nodiscard]] KernelCost attention(const Program& program, const Mask& mask, Pass pass, const View& q, const View& k,
                                     const View& v) const;
  [[nodiscard]] KernelCost streaming(double bytes, int launches = 1) const;
  [[nodiscard]] Bandwidth streaming_rate() const { return gpu_.memory_bandwidth * profile_.streaming_efficiency; }

  Gpu gpu_;
  Software software_;
  Profile profile_;
};

// The links of the scenario's cp group.
Network network_of(const Scenario& scenario);

}  // namespace seqplan
