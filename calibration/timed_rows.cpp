#include "calibration/timed_rows.hpp"

#include <fmt/format.h>

#include "model/base/error.hpp"
#include "model/base/text.hpp"

namespace seqplan {
namespace {

Count count_in(const CsvRow& row, std::string_view column) {
  return std::max<Count>(1, std::llround(row.positive(column)));
}
Seconds time_in(const CsvRow& row) { return Seconds(row.positive("time_us") * 1e-6); }

std::vector<Flow> flows_of(LinkCosts& links, const std::string& op, int ranks, Bytes bytes) {
  const Group all{0, ranks, 1};
  if (op == "alltoall") return links.flows(Pattern::all_to_all, all, bytes / ranks);
  if (op == "all_gather" || op == "reduce_scatter") return links.flows(Pattern::all_gather, all, bytes / ranks);
  const int distance = op == "sendrecv" ? 1 : ranks / 2;
  std::vector<Flow> flows;
  flows.reserve(ranks);
  for (int rank = 0; rank < ranks; ++rank) flows.push_back(links.flow(rank, {(rank + distance) % ranks, bytes}, ranks));
  return flows;
}

}  // namespace

TimedRow<KernelCurve> attention_row(const CsvRow& row, const Gpu& gpu) {
  const std::optional<Count> window = row.number("window") > 0 ? std::optional(count_in(row, "window")) : std::nullopt;
  const Count queries = count_in(row, "seq_q");
  const KernelWork work = work_of(
      {.pass = row.text("pass") == "backward" ? Pass::backward : Pass::forward,
       .batch = count_in(row, "batch"),
       .heads = count_in(row, "heads"),
       .kv_heads = count_in(row, "kv_heads"),
       .head_dim = static_cast<int>(count_in(row, "head_dim")),
       .v_head_dim = static_cast<int>(count_in(row, "head_dim_v")),
       .queries = queries,
       .tiles = {plain_tile(queries, count_in(row, "seq_kv"), lower_case(row.text("causal")) == "true", window)}});
  const Bandwidth streaming = gpu.memory_bandwidth * built_in_device_figure("streaming_efficiency");
  return {.measured = time_in(row),
          .predict = [=](const KernelCurve& curve) { return attention_time(work, curve, gpu, streaming); }};
}

TimedRow<MatrixCurve> matrix_row(const CsvRow& row, const Gpu& gpu) {
  const MatrixProduct product{row.positive("m"), row.positive("n"), row.positive("k"),
                              row.text("dtype").starts_with("fp8") ? Dtype::fp8 : Dtype::bf16};
  const Bandwidth reading = gpu.memory_bandwidth * built_in_device_figure("reading_efficiency");
  return {.measured = time_in(row),
          .predict = [=](const MatrixCurve& curve) { return matrix_time(product, curve, gpu, reading); }};
}

TimedRow<LinkCurve> link_row(const CsvRow& row, const Scenario& cluster, const LinkCurves& known, Tier tier) {
  const std::string& op = row.text("op");
  const auto ranks = static_cast<int>(count_in(row, "gpus"));
  const auto nodes = static_cast<int>(count_in(row, "nodes"));
  const Bytes bytes(count_in(row, "bytes"));
  if (ranks < 2 || ranks % nodes != 0) {
    throw InputError(fmt::format("{}: {} cannot exchange evenly over {}", row.origin, counted(ranks, "GPU"),
                                 counted(nodes, "node")));
  }
  Internode internode = cluster.internode;
  internode.nics_per_node.reset();
  const Network network({.nodes = nodes, .gpus_per_node = ranks / nodes}, cluster.intranode, internode, {.cp = ranks});
  return {.measured = time_in(row), .predict = [=](const LinkCurve& curve) {
            LinkCurves curves = known;
            curves.at(static_cast<std::size_t>(tier)).fill(curve);
            LinkCosts links(network, curves);
            const std::vector<Flow> flows = flows_of(links, op, ranks, bytes);
            return time_together(flows, links.capacities());
          }};
}

}  // namespace seqplan
