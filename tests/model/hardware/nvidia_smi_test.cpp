#include "model/hardware/nvidia_smi.hpp"

#include "model/base/files.hpp"
#include "model/base/text.hpp"
#include "model/scenario/load.hpp"
#include "tests/support/files.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

// A switch on one socket, and two GPUs straight on the other.
const std::string two_sockets =
    "\tGPU0\tGPU1\tGPU2\tGPU3\tNIC0\tCPU Affinity\tNUMA Affinity\n"
    "GPU0\t X \tPIX\tSYS\tSYS\tPHB\t0-15\t0\n"
    "GPU1\tPIX\t X \tSYS\tSYS\tPHB\t0-15\t0\n"
    "GPU2\tSYS\tSYS\t X \tNODE\tSYS\t16-31\t1\n"
    "GPU3\tSYS\tSYS\tNODE\t X \tSYS\t16-31\t1\n"
    "NIC0\tPHB\tPHB\tSYS\tSYS\t X \n"
    "\nLegend:\n\n  X    = Self\n";

const std::string bridged_pairs = R"(GPU0 GPU1 GPU2 GPU3
GPU0 X    PHB  NV12 PHB
GPU1 PHB  X    PHB  NV12
GPU2 NV12 PHB  X    PHB
GPU3 PHB  NV12 PHB  X)";

const std::string direct_links = R"(GPU0 GPU1 GPU2
GPU0 X   NV4 NV4
GPU1 NV4 X   NV4
GPU2 NV4 NV4 X)";

NodeTopology parsed(const std::string& text) { return parse_nvidia_smi_topology(text, "topo.txt"); }

Scenario on_topology(const std::string& text, const Settings& settings = {}) {
  const ScratchFolder folder;
  return scenario_with(settings + Settings{"intranode.topology=" + folder.write("topo.txt", text)});
}

std::string replaced(std::string text, const std::string& part, const std::string& with) {
  for (std::size_t at = text.find(part); at != std::string::npos; at = text.find(part, at + with.size())) {
    text.replace(at, part.size(), with);
  }
  return text;
}

TEST_CASE("switches and sockets are read from a table, however it was saved") {
  const std::string underlined = replaced(replaced(two_sockets, "\tGPU0", "\t\x1b[4mGPU0"), "ity\n", "ity\x1b[0m\n");
  for (const std::string& text : {two_sockets, underlined, replaced(two_sockets, "\n", "\r\n"),
                                  replaced(two_sockets, "\t", "\xC2\xA0"), "$ nvidia-smi topo -m\n" + two_sockets}) {
    const NodeTopology node = parsed(text);
    CHECK(node.gpus == 4);
    CHECK(node.nvlinks == 0);
    CHECK(node.tree.pcie_switch == std::vector{0, 0, 1, 2});
    CHECK(node.tree.socket == std::vector{0, 0, 1, 1});
  }
}

TEST_CASE("a damaged table is refused at its line") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"", "topo.txt:1: it has no header"},
      {two_sockets.substr(two_sockets.find("GPU0\t X")), "topo.txt:1: the header line above this row is missing"},
      {two_sockets.substr(0, two_sockets.find("GPU3\tSYS")), "only 3 have a row"},
      {two_sockets + two_sockets, "Give one node's table"},
      {replaced(two_sockets, "\tNODE\t X", "\tPIX\t X"), "topo.txt:5: GPU3 to GPU2 is pix"},
      {replaced(two_sockets, "PIX", "OK"), "topo.txt:2: column GPU1 holds"},
      {"GPU0 GPU1 GPU2\nGPU0 X NV1 NV2\nGPU1 NV1 X NV1\nGPU2 NV2 NV1 X", "unevenly"},
  };
  for (const auto& each : cases) CHECK(refusal_by([&] { parsed(each.first); }) == Mentions{each.second});
}

TEST_CASE("a topology replaces the preset's fabric, and says what it had to assume") {
  const Scenario pcie = on_topology(two_sockets);
  CHECK(pcie.cluster.gpus_per_node == 4);
  CHECK(pcie.intranode.fabric == Fabric::pcie);
  CHECK(pcie.intranode.sockets == 2);
  CHECK(pcie.intranode.bandwidth->value() == about(63e9));  // PCIe 5.0 x16, and not the preset's NVLink
  CHECK(listed(pcie.notes) == Mentions{"is a guess"});

  // An NVLink carries 25 GB/s each way.
  const Scenario bridged = on_topology(bridged_pairs);
  CHECK(bridged.intranode.tree.bridge == std::vector{0, 1, 0, 1});
  CHECK(bridged.intranode.bridge_bandwidth->value() == about(12 * 25e9));
  const Scenario mesh = on_topology(direct_links);
  CHECK(mesh.intranode.fabric == Fabric::mesh);
  CHECK(mesh.intranode.bandwidth->value() == about(4 * 25e9));
}

TEST_CASE("keys beside a topology win over what it leaves open, but may not contradict it") {
  CHECK(on_topology(two_sockets, {"intranode.bandwidth=16 GB/s"}).intranode.bandwidth->value() == about(16e9));
  CHECK(refusal_by([] { on_topology(two_sockets, {"cluster.gpus_per_node=8"}); }) == Mentions{"shows 4 GPUs"});
  CHECK(refusal_by([] { on_topology(two_sockets, {"intranode.fabric=mesh"}); }) == Mentions{"another fabric"});
}

TEST_CASE("a topology's path is relative to the file that names it") {
  const ScratchFolder folder;
  static_cast<void>(folder.write("topo.txt", direct_links));
  const std::string job = folder.write("job.toml", R"(
    model.preset = "llama-3.1-8b"
    workload = { kind = "attention", seq_len = 64 }
    gpu.preset = "a100-sxm-80"
    intranode.topology = "topo.txt")");
  CHECK(load_scenario(job, {}, LayoutIs::fixed).cluster.gpus() == 3);
}

TEST_CASE("real machines' tables give their datasheets' links") {
  const auto folder = shared_path("data/topo");
  if (!folder) return;
  struct Machine {
    std::string file, gpu;
    Fabric fabric;
    double bandwidth;
    int sockets;
  };
  for (const Machine& machine : {Machine{"nvswitch_8gpu_nv18.txt", "h100-sxm", Fabric::switched, 450e9, 1},
                                 {"a100_8gpu_nv12.txt", "a100-sxm-80", Fabric::switched, 300e9, 1},
                                 {"rtx4090_8gpu_dual_socket.txt", "rtx-4090", Fabric::pcie, 31.5e9, 2}}) {
    const Scenario scenario = on_topology(read_text_file(*folder / machine.file), {"gpu.preset=" + machine.gpu});
    INFO(machine.file);
    CHECK(scenario.cluster.gpus_per_node == 8);
    CHECK(scenario.intranode.fabric == machine.fabric);
    CHECK(scenario.intranode.bandwidth->value() == about(machine.bandwidth));
    CHECK(scenario.intranode.sockets == machine.sockets);
  }
}

}  // namespace
}  // namespace seqplan::test
