// Scenario::in_layer() without the copy, for the many layers in which nothing changes.
#pragma once

#include <optional>
#include <vector>

#include "model/scenario/scenario.hpp"

namespace seqplan {

// It keeps a reference to the scenario.
class InLayer {
 public:
  InLayer(const Scenario& scenario, Mixer mixer) : scenario_(scenario) {
    if (scenario.changes_in(mixer)) changed_ = scenario.in_layer(mixer);
  }

  static InLayer costliest(const Scenario& scenario) {
    const std::vector<Mixer> kinds = scenario.attention_kinds();
    return {scenario, kinds.empty() ? Mixer::attention : kinds.front()};
  }

  const Scenario& operator*() const { return changed_ ? *changed_ : scenario_; }
  const Scenario* operator->() const { return &**this; }

 private:
  const Scenario& scenario_;
  std::optional<Scenario> changed_;
};

}  // namespace seqplan
