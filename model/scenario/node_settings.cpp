#include "model/scenario/node_settings.hpp"

#include <fmt/format.h>

#include <tuple>

#include "model/base/error.hpp"
#include "model/base/files.hpp"
#include "model/base/text.hpp"
#include "model/hardware/nvidia_smi.hpp"

namespace seqplan {
namespace {

// Three UPI links of an Ice Lake Xeon, at 11.2 GT/s and 2 bytes each. A guess for any other CPU.
constexpr Bandwidth usual_socket_link(67e9);

// Boards of up to four GPUs wire them pair by pair; larger ones have an NVSwitch.
constexpr int most_gpus_without_switch = 4;

bool is_given(const Scenario& scenario, std::string_view key) { return scenario.given.contains(key); }

void apply_nvlink(Scenario& scenario, const NodeTopology& node) {
  Intranode& fabric = scenario.intranode;
  // Behind a switch, NV# counts all of a GPU's links, and no GPU has fewer than 8. A direct link is a share of them.
  const bool direct = node.gpus <= most_gpus_without_switch && node.nvlinks < 8;
  fabric.fabric = direct ? Fabric::mesh : Fabric::switched;
  if (!is_given(scenario, "intranode.bandwidth")) fabric.bandwidth = scenario.gpu.nvlink_bandwidth * node.nvlinks;
  scenario.notes.push_back(fmt::format("The topology file shows {} GPUs on {}, taken as {} {}.", node.gpus,
                                       direct ? "an NVLink mesh" : "an NVSwitch", to_text(*fabric.bandwidth),
                                       direct ? "between each pair" : "each"));
}

void apply_sockets(Scenario& scenario, const NodeTopology& node) {
  Intranode& fabric = scenario.intranode;
  if (is_given(scenario, "intranode.sockets")) return;
  fabric.sockets = std::min(node.numa_nodes, 2);
  if (node.numa_nodes <= 2) {
    fabric.tree.socket = node.tree.socket;
    return;
  }
  scenario.notes.push_back(
      fmt::format("The topology file has {} NUMA nodes and does not say which share a socket. They are taken as 2 "
                  "sockets with half of the GPUs each; intranode.sockets changes that.",
                  node.numa_nodes));
}

void apply_pcie(Scenario& scenario, const NodeTopology& node) {
  Intranode& fabric = scenario.intranode;
  if (fabric.fabric != Fabric::pcie && !is_given(scenario, "intranode.bandwidth")) fabric.bandwidth.reset();
  fabric.fabric = Fabric::pcie;
  if (!fabric.bandwidth) fabric.bandwidth = scenario.gpu.pcie_bandwidth;
  if (!is_given(scenario, "intranode.gpus_per_switch")) fabric.tree.pcie_switch = node.tree.pcie_switch;
  if (node.nvlinks > 0 && !is_given(scenario, "intranode.gpus_per_bridge")) {
    fabric.tree.bridge = node.tree.bridge;
    const auto peers = static_cast<double>(std::ranges::count(node.tree.bridge, node.tree.bridge.front()) - 1);
    if (!fabric.bridge_bandwidth) {
      fabric.bridge_bandwidth = scenario.gpu.nvlink_bandwidth * node.nvlinks * std::max(1.0, peers);
    }
  }
  scenario.notes.push_back(fmt::format(
      "The topology file shows {} on PCIe{}. It gives neither the link rate nor peer-to-peer support, taken as {} {}.",
      counted(node.gpus, "GPU"), node.nvlinks > 0 ? " with NVLink bridges" : "", to_text(*fabric.bandwidth),
      fabric.p2p ? "with it" : "without it"));
  apply_sockets(scenario, node);
  if (fabric.sockets > 1 && !fabric.socket_bandwidth) {
    fabric.socket_bandwidth = usual_socket_link;
    scenario.notes.push_back(fmt::format(
        "The link between the sockets is a guess of {}; set intranode.socket_bandwidth.", to_text(usual_socket_link)));
  }
}

void note_unused_keys(Scenario& scenario) {
  const std::vector<std::tuple<Fabric, std::string_view, std::vector<std::string_view>>> own_keys{
      {Fabric::switched, "switch", {"domain", "profile"}},
      {Fabric::pcie,
       "pcie",
       {"p2p", "sockets", "socket_bandwidth", "gpus_per_switch", "gpus_per_bridge", "bridge_bandwidth"}},
      {Fabric::torus, "torus", {"shape", "wraparound"}}};
  for (const auto& [fabric, name, keys] : own_keys) {
    for (const std::string_view key : keys) {
      if (fabric == scenario.intranode.fabric || !is_given(scenario, fmt::format("intranode.{}", key))) continue;
      scenario.notes.push_back(
          fmt::format(R"(intranode.{} has no effect, since it needs intranode.fabric = "{}".)", key, name));
    }
  }
}

void note_kept_nics(Scenario& scenario, const Scenario& usual) {
  const int gpus = scenario.cluster.gpus_per_node;
  const bool uses_nics = scenario.cluster.gpus() > domain_size(scenario.cluster, scenario.intranode);
  const bool kept = usual.internode.nics_per_node && !is_given(scenario, "internode.nics_per_node");
  if (!uses_nics || !kept || gpus == usual.cluster.gpus_per_node) return;
  scenario.notes.push_back(fmt::format("A node of {} keeps the {} of {}; set internode.nics_per_node to change that.",
                                       counted(gpus, "GPU"), counted(*usual.internode.nics_per_node, "NIC"),
                                       scenario.cluster.preset));
}

void reconcile_links(Scenario& scenario, const Scenario& usual) {
  Intranode& fabric = scenario.intranode;
  const std::string& preset = scenario.cluster.preset;
  if (!fabric.topology.empty() || is_given(scenario, "intranode.bandwidth")) return;
  if (fabric.fabric == Fabric::pcie && (usual.intranode.fabric != Fabric::pcie || !fabric.bandwidth)) {
    fabric.bandwidth = scenario.gpu.pcie_bandwidth;
    scenario.notes.push_back(fmt::format("Each GPU has its PCIe link of {}.", to_text(*fabric.bandwidth)));
  } else if (fabric.bandwidth && fabric.fabric != usual.intranode.fabric) {
    scenario.notes.push_back(
        fmt::format("The fabric is not {}'s, but keeps its {} for each link; set intranode.bandwidth.", preset,
                    to_text(*fabric.bandwidth)));
  } else if (fabric.bandwidth && scenario.gpu.preset != usual.gpu.preset) {
    scenario.notes.push_back(fmt::format(
        "The {} GPUs keep the links of {}: {} inside a node. Set intranode.bandwidth or cluster.preset to change them.",
        scenario.gpu.name, preset, to_text(*fabric.bandwidth)));
  }
}

}  // namespace

void apply_topology(Scenario& scenario, const std::filesystem::path& file) {
  const NodeTopology node = parse_nvidia_smi_topology(read_text_file(file), file.string());
  if (is_given(scenario, "cluster.gpus_per_node") && scenario.cluster.gpus_per_node != node.gpus) {
    throw InputError(fmt::format("{} shows {}, but cluster.gpus_per_node is {}; leave that key out", file.string(),
                                 counted(node.gpus, "GPU"), scenario.cluster.gpus_per_node));
  }
  scenario.cluster.gpus_per_node = node.gpus;
  const Fabric asked = scenario.intranode.fabric;
  if (node.all_pairs_on_nvlink) {
    apply_nvlink(scenario, node);
  } else {
    apply_pcie(scenario, node);
  }
  if (is_given(scenario, "intranode.fabric") && asked != scenario.intranode.fabric) {
    throw InputError(
        fmt::format("{} shows another fabric than intranode.fabric; leave one of them out", file.string()));
  }
}

void reconcile_with_preset(Scenario& scenario, const Scenario& usual) {
  reconcile_links(scenario, usual);
  note_unused_keys(scenario);
  note_kept_nics(scenario, usual);
}

}  // namespace seqplan
