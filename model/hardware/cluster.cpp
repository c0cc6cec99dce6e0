#include "model/hardware/cluster.hpp"

#include <algorithm>
#include <limits>

namespace seqplan {

int domain_size(const Cluster& cluster, const Intranode& intranode) {
  if (intranode.fabric == Fabric::switched) return intranode.domain.value_or(cluster.gpus_per_node);
  if (intranode.fabric != Fabric::torus || intranode.shape.empty()) return cluster.gpus_per_node;
  Count chips = 1;
  for (const int side : intranode.shape) chips = std::min<Count>(chips * side, std::numeric_limits<int>::max());
  return static_cast<int>(chips);
}

}  // namespace seqplan
