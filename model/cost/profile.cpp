#include "model/cost/profile.hpp"

#include <fmt/format.h>

#include <map>
#include <stdexcept>

#include "model/scenario/presets.hpp"

namespace seqplan {
namespace {

// Tables of numbers. One that says `like = "other"` takes what it lacks from that table.
class Tables {
 public:
  Tables() {
    for (const std::string_view file : {"fitted.toml", "guessed.toml"}) {
      for (Entry& entry : parse_built_in(file)) {
        const std::size_t dot = entry.key.rfind('.');
        tables_[entry.key.substr(0, dot)].insert_or_assign(entry.key.substr(dot + 1), std::move(entry.value));
      }
    }
  }

  [[nodiscard]] bool has(const std::string& table) const { return tables_.contains(table); }

  [[nodiscard]] double number(const std::string& table, std::string_view field) const {
    const Value* value = find(table, field);
    if (value == nullptr) throw std::logic_error(fmt::format("the built-in profile lacks {}.{}", table, field));
    return value->as<Count>() != nullptr ? real(*value->as<Count>()) : std::get<double>(value->content);
  }

  [[nodiscard]] std::string caveat(const std::string& table) const {
    const Value* value = find(table, "caveat");
    return value != nullptr ? to_bare_text(*value) : "";
  }

  template <class Curve, std::size_t size>
  [[nodiscard]] Curve curve(const std::string& table, const std::array<CurveField<Curve>, size>& fields) const {
    Curve result;
    for (const CurveField<Curve>& field : fields) result.*field.member = number(table, field.name);
    return result;
  }

 private:
  [[nodiscard]] const Value* find(const std::string& table, std::string_view field) const {
    const auto fields = tables_.find(table);
    if (fields == tables_.end()) return nullptr;
    if (const auto own = fields->second.find(field); own != fields->second.end()) return &own->second;
    const auto like = fields->second.find("like");
    return like == fields->second.end() ? nullptr : find(to_bare_text(like->second), field);
  }

  std::map<std::string, std::map<std::string, Value, std::less<>>> tables_;
};

const Tables& tables() {
  static const Tables built_in;
  return built_in;
}

void add_kernel(Profile& profile, const Scenario& scenario, Pass pass) {
  const Gpu& gpu = scenario.gpu;
  const auto table_for = [&](std::string_view kernel) {
    return fmt::format("kernel.{}.{}.{}", gpu.profile, kernel, name_of(pass));
  };
  const std::string asked = scenario.software.kernel.value_or(gpu.kernel);
  std::string used = asked;
  for (const std::string_view other : {std::string_view(gpu.kernel), {"cudnn"}, {"fa3"}, {"fa2"}}) {
    if (!tables().has(table_for(used))) used = other;
  }
  const auto index = static_cast<std::size_t>(pass);
  profile.attention.at(index) = tables().curve(table_for(used), kernel_fields);
  std::string& caveat = profile.attention_caveats.at(index);
  caveat = tables().caveat(table_for(used));
  if (used != asked) {
    caveat = fmt::format("There are no timings of {} {} on {}, so it has the efficiency of {}.{}{}", asked,
                         name_of(pass), gpu.name, used, caveat.empty() ? "" : " ", caveat);
  }
}

void add_step_figures(Profile& profile, const Scenario& scenario, const std::string& device) {
  const std::string plain = fmt::format("matrix.{}.bf16", scenario.gpu.profile);
  std::string fp8 = fmt::format("matrix.{}.fp8", scenario.gpu.profile);
  if (!tables().has(fp8)) fp8 = plain;
  profile.matrix = tables().curve(plain, matrix_fields);
  profile.fp8_matrix = tables().curve(fp8, matrix_fields);
  profile.matrix_caveat = tables().caveat(scenario.workload.linear_dtype == Dtype::fp8 ? fp8 : plain);
  profile.reading_efficiency = tables().number(device, "reading_efficiency");
  profile.scan_efficiency = tables().number(device, "scan_efficiency");
  profile.host_copy_efficiency = tables().number(device, "host_copy_efficiency");
  profile.sustained_compute = tables().number(device, "sustained");
  profile.sustained_network = tables().number("link.network", "sustained");
}

std::string fabric_table(const Intranode& node) {
  switch (node.fabric) {
    case Fabric::pcie: return "pcie";
    case Fabric::mesh: return "mesh";
    case Fabric::torus: return "torus";
    default: return node.profile;
  }
}

void add_links(Profile& profile, Tier tier, const std::string& name, std::optional<Seconds> latency,
               double efficiency) {
  const auto index = static_cast<std::size_t>(tier);
  for (std::size_t algorithm = 0; algorithm < algorithm_count; ++algorithm) {
    LinkCurve& curve = profile.links.at(index).at(algorithm);
    const std::string table = fmt::format("link.{}.{}", name, algorithm_names.at(algorithm));
    curve = tables().curve(table, link_fields);
    profile.link_caveats[{tier, static_cast<Algorithm>(algorithm)}] =
        tables().caveat("link." + name) + tables().caveat(table);
    curve.efficiency *= efficiency;
    if (latency) curve.latency_us = latency->value() * 1e6;
  }
}

}  // namespace

double built_in_device_figure(std::string_view field) { return tables().number("device.gpu", field); }

Profile built_in_profile(const Scenario& scenario) {
  const std::string own = "device." + scenario.gpu.profile;
  const std::string device = tables().has(own) ? own : "device.gpu";
  Profile profile{.fp32_rate = tables().number(device, "fp32_rate")};
  profile.streaming_efficiency = tables().number(device, "streaming_efficiency");
  profile.small_kernel = Seconds(tables().number(device, "small_kernel_us") * 1e-6);
  profile.slowdown_beside_exchange = tables().number(device, "slowdown_beside_exchange");
  add_kernel(profile, scenario, Pass::forward);
  add_kernel(profile, scenario, Pass::backward);
  if (scenario.workload.is_step()) add_step_figures(profile, scenario, device);

  const Intranode& node = scenario.intranode;
  const bool through_host = node.fabric == Fabric::pcie && !node.p2p;
  add_links(profile, Tier::fabric, fabric_table(node), node.latency,
            through_host ? tables().number("link.pcie", "without_p2p") : 1);
  add_links(profile, Tier::bridge, "nvlink3", node.latency, 1);
  add_links(profile, Tier::network, scenario.internode.profile, scenario.internode.latency, 1);
  return profile;
}

}  // namespace seqplan
