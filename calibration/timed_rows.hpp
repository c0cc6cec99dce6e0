// Measured rows, each paired with the cost function that should reproduce it.
#pragma once

#include "calibration/csv.hpp"
#include "calibration/curve_fit.hpp"

namespace seqplan {

// Columns: pass, batch, seq_q, seq_kv, heads, kv_heads, head_dim, head_dim_v, causal, window, time_us.
TimedRow<KernelCurve> attention_row(const CsvRow& row, const Gpu& gpu);

// Columns: dtype, m, n, k, time_us.
TimedRow<MatrixCurve> matrix_row(const CsvRow& row, const Gpu& gpu);

// Columns: op, gpus, nodes, bytes, time_us, as in nccl-tests. The curve being fitted stands for all of `tier`, and
// `known` has the other tiers. The row's GPUs are spread evenly over its nodes, with a NIC each.
TimedRow<LinkCurve> link_row(const CsvRow& row, const Scenario& cluster, const LinkCurves& known, Tier tier);

}  // namespace seqplan
