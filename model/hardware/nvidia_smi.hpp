// Reads saved output of `nvidia-smi topo -m`.
#pragma once

#include <string>
#include <string_view>

#include "model/hardware/cluster.hpp"

namespace seqplan {

struct NodeTopology {
  int gpus = 0;
  int nvlinks = 0;  // between two GPUs that have any
  bool all_pairs_on_nvlink = false;
  PcieTree tree;
  int numa_nodes = 0;  // sets of GPUs with SYS between them
};

// Throws InputError, naming the line.
NodeTopology parse_nvidia_smi_topology(std::string_view text, const std::string& file_name);

}  // namespace seqplan
