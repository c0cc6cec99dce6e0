#include "calibration/files/nccl_setup.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <map>
#include <set>

#include "model/base/error.hpp"
#include "model/base/text.hpp"
#include "model/workload/tokens.hpp"

namespace seqplan {
namespace {

constexpr std::array<std::string_view, 5> nccl_ops{"all_reduce", "all_gather", "reduce_scatter", "alltoall",
                                                   "sendrecv"};
constexpr int most_ranks = 32768;

// nccl-tests prints bandwidths with two decimals, or fewer where they are large, and times to as few as three digits.
constexpr double printed_step = 0.0051;

bool is_split_over_ranks(std::string_view op) { return op != "all_reduce" && op != "sendrecv"; }

// busbw over algbw, as nccl-tests defines it.
double bus_factor(std::string_view op, int ranks) {
  if (op == "sendrecv") return 1;
  return (op == "all_reduce" ? 2.0 : 1.0) * (ranks - 1) / ranks;
}

std::optional<Count> bytes_in_type(const std::string& type) {
  static const std::map<std::string, Count> sizes{{"int8", 1},  {"uint8", 1},    {"f8e4m3", 1}, {"f8e5m2", 1},
                                                  {"half", 2},  {"bfloat16", 2}, {"int32", 4},  {"uint32", 4},
                                                  {"float", 4}, {"int64", 8},    {"uint64", 8}, {"double", 8}};
  const auto found = sizes.find(type);
  return found == sizes.end() ? std::nullopt : std::optional(found->second);
}

bool agrees(const NcclRow& row, std::optional<Count> element, std::string_view op, int ranks) {
  const double factor = bus_factor(op, ranks);
  const bool bandwidths = std::abs(row.algorithm_gb_per_s * factor - row.bus_gb_per_s) <= printed_step * (1 + factor);
  return bandwidths &&
         (!element || real(row.bytes) == real(row.elements) * real(*element) * (is_split_over_ranks(op) ? ranks : 1));
}

// Whether the table's other columns look as that test prints them.
bool looks_like(const NcclRow& row, std::string_view op) {
  const bool reduces = op == "all_reduce" || op == "reduce_scatter";
  if (op == "sendrecv") return !row.checks_in_place || !row.reduction.empty();
  return reduces == !row.reduction.empty() && (row.checks_in_place || op == "alltoall");
}

// "2x8" or "N2_G8": the nodes, and the GPUs in each.
std::optional<std::pair<int, int>> shape_in(const std::string& file_name) {
  const std::string name = "_" + lower_case(std::filesystem::path(file_name).filename().string());
  for (std::size_t at = 0; at < name.size(); ++at) {
    if (std::isalnum(static_cast<unsigned char>(name[at])) != 0) continue;
    int nodes = 0;
    int each = 0;
    const char* rest = name.c_str() + at + 1;
    const bool found =
        std::sscanf(rest, "%4dx%3d", &nodes, &each) == 2 || std::sscanf(rest, "n%4d_g%3d", &nodes, &each) == 2;
    if (found && nodes > 0 && each > 0 && each <= 72) return std::pair{nodes, each};
  }
  return {};
}

class Inference {
 public:
  Inference(const NcclTable& table, const std::string& file_name, const LogHints& hints)
      : table_(table), file_name_(file_name), hints_(hints), shape_(shape_in(file_name)) {}

  NcclSetup run(int gpus_per_node) && {
    setup_.gpus = table_.hosts.empty() ? hints_.gpus.value_or(0) : static_cast<int>(table_.hosts.size());
    setup_.op = table_.test.empty() ? hints_.op.value_or("") : table_.test;
    if (setup_.op.empty() && table_.rows.back().has_root) setup_.op = "an operation with a root";
    if (setup_.op.empty()) infer_op();
    if (!is_calibrated_op(setup_.op)) return {setup_.op};
    if (setup_.gpus == 0) infer_gpus();
    check_rows();
    infer_nodes(gpus_per_node);
    return std::move(setup_);
  }

 private:
  [[noreturn]] void refuse(int line, std::string_view cause) const {
    throw InputError(fmt::format("{}:{}: {}", file_name_, line, cause));
  }

  // A row agrees with an unbroken range of counts, so each can only move the ends inwards.
  [[nodiscard]] Range possible_ranks(std::string_view op) const {
    int least = setup_.gpus > 0 ? setup_.gpus : 2;
    int most = setup_.gpus > 0 ? setup_.gpus : most_ranks;
    for (const NcclRow& row : table_.rows) {
      const std::optional<Count> element = bytes_in_type(row.type);
      while (least <= most && !agrees(row, element, op, least)) ++least;
      while (least <= most && !agrees(row, element, op, most)) --most;
    }
    return {least, most + 1};
  }

  void infer_op() {
    std::vector<std::string> possible;
    for (const std::string_view op : nccl_ops) {
      if (looks_like(table_.rows.back(), op) && !possible_ranks(op).empty()) possible.emplace_back(op);
    }
    // Where values were checked, all-to-all and sendrecv skip the check in place.
    const std::string named = nccl_test_named_in(file_name_);
    if (possible.size() > 1 && std::ranges::find(possible, named) != possible.end()) {
      setup_.op = named;
      setup_.inferences.push_back(named + " from the file's name");
      return;
    }
    if (possible.size() > 1 && table_.rows.back().checks_in_place) std::erase(possible, "sendrecv");
    if (possible.size() != 1) {
      refuse(table_.line, fmt::format("the log does not name this table's operation, and its columns fit {}; give --op",
                                      possible.empty() ? "none" : listed(possible)));
    }
    setup_.op = possible.front();
    setup_.inferences.push_back(setup_.op + " from the columns");
  }

  void infer_gpus() {
    const Range possible = possible_ranks(setup_.op);
    const int named = shape_ ? shape_->first * shape_->second : 0;
    if (possible.size() != 1 && !possible.contains(named)) {
      refuse(table_.line, "the log lists no ranks, and its columns do not show how many there were; give --gpus");
    }
    setup_.gpus = possible.size() == 1 ? static_cast<int>(possible.begin) : named;
    setup_.inferences.push_back(fmt::format("{} GPUs from {}", setup_.gpus,
                                            possible.size() == 1 ? "the bandwidth columns" : "the file's name"));
  }

  void check_rows() const {
    constexpr double time_rounding = 0.02;
    for (const NcclRow& row : table_.rows) {
      const double rate = real(row.bytes) / row.time.value() / 1e9;
      if (std::abs(rate - row.algorithm_gb_per_s) > printed_step + time_rounding * rate) {
        refuse(row.line,
               fmt::format("its size and time make {:.2f} GB/s, but its algbw is {}", rate, row.algorithm_gb_per_s));
      }
      if (setup_.gpus > 1 && !agrees(row, bytes_in_type(row.type), setup_.op, setup_.gpus)) {
        refuse(row.line,
               fmt::format("its count and busbw are not those of {} on {} GPUs; {}", setup_.op, setup_.gpus,
                           table_.hosts.empty() ? "check --op and --gpus" : "is the list of ranks complete?"));
      }
    }
  }

  void infer_nodes(int gpus_per_node) {
    const auto hosts = static_cast<int>(std::set(table_.hosts.begin(), table_.hosts.end()).size());
    // Containers may have a name for each rank, or the same name on every node.
    const bool may_be_containers = hosts == setup_.gpus || setup_.gpus > hosts * gpus_per_node;
    if (hosts > 0 && !(hints_.nodes && may_be_containers)) {
      setup_.nodes = hosts;
    } else if (hints_.nodes) {
      setup_.nodes = *hints_.nodes;
    } else {
      const bool named = shape_ && shape_->first * shape_->second == setup_.gpus && shape_->second <= gpus_per_node;
      setup_.nodes = named ? shape_->first : static_cast<int>(ceil_div(setup_.gpus, gpus_per_node));
      setup_.inferences.push_back(fmt::format("{} from {}", counted(setup_.nodes, "node"),
                                              named ? "the file's name" : "the scenario's GPUs per node"));
    }
  }

  const NcclTable& table_;
  const std::string& file_name_;
  const LogHints& hints_;
  std::optional<std::pair<int, int>> shape_;
  NcclSetup setup_;
};

}  // namespace

NcclSetup setup_of(const NcclTable& table, const std::string& file_name, const LogHints& hints, int gpus_per_node) {
  return Inference(table, file_name, hints).run(gpus_per_node);
}

bool is_calibrated_op(std::string_view op) { return std::ranges::find(nccl_ops, op) != nccl_ops.end(); }

}  // namespace seqplan
