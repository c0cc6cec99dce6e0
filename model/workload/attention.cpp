#include "model/workload/attention.hpp"

#include "model/workload/tiles.hpp"

namespace seqplan {

Count Attention::total_pairs() const {
  const Tokens all_queries{{queries().begin, queries().size()}};
  const Tokens all_keys{{0, keys().size()}};
  return count_pairs(lower(mask, all_queries, all_keys)) * heads * batch;
}

}  // namespace seqplan
