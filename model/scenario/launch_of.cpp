#include "model/scenario/launch_of.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/base/text.hpp"
#include "model/framework/placeholders.hpp"
#include "model/scenario/document.hpp"
#include "model/scenario/framework_rules.hpp"
#include "model/scenario/launch_values.hpp"

namespace seqplan {
namespace {

std::string filled_in(std::string_view text, const Scenario& scenario, bool is_file = false) {
  return fill_placeholders(text, [&](std::string_view name) {
    if (name == "folder") return std::string(1, launch_folder);
    const LaunchValue& value = *launch_value_named(name);
    std::string filling = value.of(scenario);
    if (is_file && value.is_users_text) return to_toml_string(filling);
    std::erase(filling, launch_folder);
    return filling;
  });
}

// The words are told apart first, so that a value with spaces stays one word.
void add_args(std::vector<std::string>& args, const std::string& text, const Scenario& scenario) {
  for (const std::string& word : words_in(text)) {
    if (word != "${flags}") {
      args.push_back(filled_in(word, scenario));
      continue;
    }
    for (const FrameworkRule& flag : scenario.software.framework->flags) {
      if (applies(flag, scenario)) add_args(args, flag.text, scenario);
    }
  }
}

// Where the last node is partly used, one count for all nodes would start too many ranks.
void describe_start(Launch& launch, const std::string& usage, const Scenario& scenario) {
  const int each = scenario.cluster.gpus_per_node;
  const Count on_last = scenario.gpus_used() > each ? scenario.gpus_used() % each : 0;
  launch.usage = fill_placeholders(usage, [&](std::string_view name) {
    return name == "gpus_per_node" && on_last > 0 ? "RANKS" : launch_value_named(name)->of(scenario);
  });
  if (on_last > 0 && usage.find("${gpus_per_node}") != std::string::npos)
    launch.notes.push_back(fmt::format("Replace RANKS by {} on each node, but by {} on the last one.", each, on_last));
}

std::vector<std::string> reasons_against_launch(const Scenario& scenario) {
  if (!scenario.workload.is_step())
    return {"one layer's attention is no job to launch; set workload.kind to a whole step, such as \"training\""};
  if (!scenario.software.framework->launch) {
    return {
        fmt::format("{} has no launch; set software.preset to the framework that you run, which is seqplan-torch for "
                    "seqplan.torch, or leave it out and let `plan` choose",
                    scenario.software.preset)};
  }
  std::vector<std::string> reasons;
  for (const Limit* limit : limits_met(scenario)) reasons.push_back(message_of(scenario, *limit));
  return reasons;
}

}  // namespace

std::vector<std::string> framework_flags(const Scenario& scenario) {
  std::vector<std::string> flags;
  for (const FrameworkRule& flag : scenario.software.framework->flags) {
    if (applies(flag, scenario)) flags.push_back(filled_in(flag.text, scenario));
  }
  return flags;
}

Launch launch_of(const Scenario& scenario) {
  Launch launch{.refused = reasons_against_launch(scenario)};
  if (!launch.refused.empty()) return launch;
  const LaunchTemplate& plan = *scenario.software.framework->launch;
  const auto own_usage = std::ranges::find_if(plan.parts, [&](const LaunchPart& part) {
    return part.kind == LaunchPart::Kind::usage && applies(part.rule, scenario);
  });
  describe_start(launch, own_usage == plan.parts.end() ? plan.usage : own_usage->rule.text, scenario);
  for (const auto& [kind, rule, name] : plan.parts) {
    if (!applies(rule, scenario)) continue;
    switch (kind) {
      case LaunchPart::Kind::args: add_args(launch.args, rule.text, scenario); break;
      case LaunchPart::Kind::env: launch.env[name] = filled_in(rule.text, scenario); break;
      case LaunchPart::Kind::file: launch.files[name] += filled_in(rule.text, scenario, true); break;
      case LaunchPart::Kind::note: launch.notes.push_back(filled_in(rule.text, scenario)); break;
      case LaunchPart::Kind::usage: break;
    }
  }
  if (scenario.padded_seq_len() != scenario.workload.seq_len && scenario.workload.trains()) {
    launch.notes.push_back(fmt::format("The length is padded from {} to {} tokens, so that it divides over the ranks.",
                                       with_commas(scenario.workload.seq_len), with_commas(scenario.padded_seq_len())));
  }
  return launch;
}

}  // namespace seqplan
