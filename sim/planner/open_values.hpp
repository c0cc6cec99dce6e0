// The values that `plan` may give a key.
#pragma once

#include <algorithm>
#include <iterator>
#include <string_view>
#include <vector>

#include "model/scenario/scenario.hpp"
#include "sim/planner/splits.hpp"

namespace seqplan {

// The present value, which a preset may have set, comes first.
template <class T>
std::vector<T> values_of(const Scenario& scenario, std::string_view key, T present, const std::vector<T>& all,
                         bool matters = true) {
  std::vector<T> values{present};
  if (!matters || is_pinned(scenario, key)) return values;
  std::ranges::copy_if(all, std::back_inserter(values), [&](const T& value) { return value != present; });
  return values;
}

// Whether the job is of that kind, the key is not pinned, and the framework has the option.
inline bool is_free(const Scenario& scenario, std::string_view key, std::string_view option,
                    WorkloadKind kind = WorkloadKind::training) {
  return scenario.workload.kind == kind && !is_pinned(scenario, key) && scenario.software.framework->supports(option);
}

}  // namespace seqplan
