#include "model/cost/profile_tables.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <stdexcept>

#include "model/base/text.hpp"
#include "model/scenario/presets.hpp"

namespace seqplan {
namespace {

const ProfileTables& built_in_tables() {
  static const ProfileTables tables = [] {
    Entries entries = parse_built_in("fitted.toml");
    std::ranges::move(parse_built_in("guessed.toml"), std::back_inserter(entries));
    return tables_of(entries);
  }();
  return tables;
}

bool is_built_in(std::string_view table) { return built_in_tables().contains(table); }

template <class Fields>
const typename Fields::mapped_type* inherited(std::string_view name, Fields ProfileTable::* fields,
                                              std::string_view field) {
  const auto table = built_in_tables().find(name);
  if (table == built_in_tables().end()) return nullptr;
  const Fields& own = table->second.*fields;
  if (const auto found = own.find(field); found != own.end()) return &found->second;
  const auto like = table->second.words.find("like");
  return like == table->second.words.end() ? nullptr : inherited(like->second, fields, field);
}

// Its preset, or else its name as a bare TOML key.
std::string key_of(const Gpu& gpu) {
  if (!gpu.preset.empty()) return gpu.preset;
  std::string key = lower_case(gpu.name);
  std::ranges::replace_if(key, [](unsigned char letter) { return std::isalnum(letter) == 0; }, '-');
  return key.empty() ? "gpu" : key;
}

}  // namespace

TableNames kernel_tables(const Gpu& gpu, std::string_view kernel, Pass pass) {
  const auto name = [&](std::string_view owner, std::string_view used) {
    return fmt::format("kernel.{}.{}.{}", owner, used, name_of(pass));
  };
  TableNames names{name(key_of(gpu), kernel), name(gpu.profile, kernel)};
  for (const std::string_view other : {std::string_view(gpu.kernel), {"cudnn"}, {"fa3"}, {"fa2"}}) {
    if (!is_built_in(names.built_in)) names.built_in = name(gpu.profile, other);
  }
  return names;
}

TableNames matrix_tables(const Gpu& gpu, Dtype dtype) {
  const std::string_view width = dtype == Dtype::fp8 ? "fp8" : "bf16";
  TableNames names{fmt::format("matrix.{}.{}", key_of(gpu), width), fmt::format("matrix.{}.{}", gpu.profile, width)};
  if (!is_built_in(names.built_in)) names.built_in = fmt::format("matrix.{}.bf16", gpu.profile);
  return names;
}

TableNames gpu_tables(const Gpu& gpu, std::string_view kind) {
  TableNames names{fmt::format("{}.{}", kind, key_of(gpu)), fmt::format("{}.{}", kind, gpu.profile)};
  if (!is_built_in(names.built_in)) names.built_in = fmt::format("{}.gpu", kind);
  return names;
}

std::string link_table_name(std::string_view fabric, Algorithm algorithm) {
  if (algorithm == Algorithm::all_reduce) return fmt::format("all_reduce.{}", fabric);
  return fmt::format("link.{}.{}", fabric, algorithm_names.at(static_cast<std::size_t>(algorithm)));
}

std::string fabric_name(const Scenario& scenario, Tier tier) {
  if (tier == Tier::network) return scenario.internode.profile;
  if (tier == Tier::bridge) return "bridge";
  switch (scenario.intranode.fabric) {
    case Fabric::pcie: return scenario.intranode.p2p ? "pcie" : "pcie-no-p2p";
    case Fabric::mesh: return "mesh";
    case Fabric::torus: return "torus";
    default: return scenario.intranode.profile;
  }
}

TableNames link_tables(const Scenario& scenario, Tier tier, Algorithm algorithm) {
  const std::string own = fabric_name(scenario, tier);
  const std::string& family = tier == Tier::bridge ? "nvlink3" : own;
  TableNames names{link_table_name(own, algorithm), link_table_name(family, algorithm)};
  if (!is_built_in(names.built_in)) names.built_in = link_table_name(family, Algorithm::ring);
  return names;
}

Bandwidth nominal_rate(const Scenario& scenario, Tier tier) {
  if (tier == Tier::network) return scenario.internode.bandwidth.value_or(Bandwidth());
  return (tier == Tier::bridge ? scenario.intranode.bridge_bandwidth : scenario.intranode.bandwidth)
      .value_or(Bandwidth());
}

const ProfileTable* calibrated_table(const Scenario& scenario, std::string_view name) {
  if (!scenario.calibration) return nullptr;
  const auto found = scenario.calibration->find(name);
  return found == scenario.calibration->end() ? nullptr : &found->second;
}

double built_in_figure(std::string_view table, std::string_view field) {
  const double* figure = inherited(table, &ProfileTable::figures, field);
  if (figure == nullptr) throw std::logic_error(fmt::format("the built-in profile lacks {}.{}", table, field));
  return *figure;
}

std::string built_in_word(std::string_view table, std::string_view field) {
  const std::string* word = inherited(table, &ProfileTable::words, field);
  return word != nullptr ? *word : "";
}

double figure_in_force(const Scenario& scenario, const TableNames& names, std::string_view field) {
  if (const ProfileTable* table = calibrated_table(scenario, names.own)) {
    if (const auto found = table->figures.find(field); found != table->figures.end()) return found->second;
  }
  return built_in_figure(names.built_in, field);
}

}  // namespace seqplan
