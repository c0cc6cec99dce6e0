#include "sim/planner/stacks.hpp"

#include <algorithm>

#include "model/scenario/features.hpp"
#include "model/scenario/load.hpp"
#include "model/scenario/presets.hpp"
#include "sim/planner/choices.hpp"

namespace seqplan {
namespace {

struct Stack {
  std::string name;
  Preset preset;

  [[nodiscard]] bool is_made_for(std::string_view what) const {
    return std::ranges::find(preset.made_for, what) != preset.made_for.end();
  }
};

const std::vector<Stack>& released_stacks() {
  static const std::vector<Stack> stacks = [] {
    std::vector<Stack> all;
    for (const std::string& name : preset_names(PresetKind::software)) {
      Preset preset = load_preset(PresetKind::software, name);
      std::erase_if(preset.entries, [](const Entry& entry) { return !entry.key.starts_with("software."); });
      if (!preset.made_for.empty()) all.push_back({name, std::move(preset)});
    }
    return all;
  }();
  return stacks;
}

Scenario under(const Stack& stack, Scenario scenario) {
  scenario.software = {.preset = stack.name, .refusals = stack.preset.refusals, .lacks = stack.preset.lacks};
  assign(scenario, stack.preset.entries);
  return scenario;
}

bool uses_what_it_lacks(const Scenario& scenario) {
  const Features features = features_of(scenario);
  return std::ranges::any_of(scenario.software.lacks,
                             [&](const std::string& lack) { return applies({{lack}}, features); });
}

bool runs_with_other_options(Scenario scenario) {
  scenario.given.clear();
  scenario.ulysses = {.degree = scenario.ulysses.degree, .uneven_heads = scenario.ulysses.uneven_heads};
  scenario.ring = {.degree = scenario.ring.degree};
  scenario.parallel.placement = Placement::ulysses_first;
  const auto has_a_ladder = std::ranges::any_of(step_choices(scenario), [&](const Ladder& ladder) {
    Scenario stepped = scenario;
    ladder.back().apply_to(stepped);
    stepped.parallel.ep = scenario.parallel.ep;
    return !uses_what_it_lacks(stepped);
  });
  return has_a_ladder && std::ranges::any_of(ring_choices(scenario), [&](const RingChoice& ring) {
           ring.apply_to(scenario);
           return layout_conflicts(scenario).empty();
         });
}

}  // namespace

bool has_unreleased_software(const Scenario& scenario) {
  return std::ranges::find(released_stacks(), scenario.software.preset, &Stack::name) == released_stacks().end();
}

Stacks stacks_for(const Scenario& layout) {
  Stacks stacks;
  for (const Stack& stack : released_stacks()) {
    if (layout.workload.is_step() && !stack.is_made_for(name_of(layout.workload.kind))) continue;
    if (stack.is_made_for("tpu") != (layout.gpu.profile == "tpu")) continue;
    const Scenario scenario = under(stack, layout);
    if (layout_conflicts(scenario).empty() && !uses_what_it_lacks(scenario)) {
      stacks.as_it_is.push_back(stack.name);
    } else if (runs_with_other_options(scenario)) {
      stacks.with_other_options.push_back(stack.name);
    }
  }
  return stacks;
}

}  // namespace seqplan
