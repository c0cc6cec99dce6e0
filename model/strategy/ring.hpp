// The strategies that keep each rank's tokens in place and bring keys and queries together some other way.
#pragma once

#include "model/strategy/reach.hpp"
#include "model/strategy/strategy.hpp"

namespace seqplan {

// One rank's place in its ring. It must outlive the strategy and its backward function.
struct Ring {
  Group group;
  int position = 0;
  const Sharding& sharding;
  const Reach& reach;
  const Software& software;
  Dtype grad_dtype = Dtype::fp32;
  std::optional<int> heads_per_gather;
};

Attended pass_kv(ProgramBuilder& program, const Ring& ring, const Qkv& qkv);
Attended gather_kv(ProgramBuilder& program, const Ring& ring, const Qkv& qkv);
Attended pass_q(ProgramBuilder& program, const Ring& ring, const Qkv& qkv);  // has no backward function

}  // namespace seqplan
