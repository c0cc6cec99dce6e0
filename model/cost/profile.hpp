// Efficiencies relative to nominal rates, by GPU and kernel and by link. The built-in ones are in
// scenarios/presets/fitted.toml and guessed.toml.
#pragma once

#include <array>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "model/cost/attention_cost.hpp"
#include "model/cost/link_cost.hpp"
#include "model/cost/matrix_cost.hpp"
#include "model/scenario/scenario.hpp"

namespace seqplan {

// A curve's parameter under its name in a profile, with the range in which it has a physical meaning.
template <class Curve>
struct CurveField {
  std::string_view name;
  double Curve::* member;
  double least;
  double most;
};

constexpr std::array<CurveField<KernelCurve>, 6> kernel_fields{{
    {"efficiency", &KernelCurve::efficiency, 0.01, 1},
    {"launch_us", &KernelCurve::launch_us, 0.5, 200},
    {"block_steps", &KernelCurve::block_steps, 0, 30},
    {"softmax_flops", &KernelCurve::softmax_flops, 0, 2000},
    {"tail", &KernelCurve::tail, 0, 3},
    {"split", &KernelCurve::split, 0, 1},
}};

constexpr std::array<CurveField<MatrixCurve>, 6> matrix_fields{{
    {"efficiency", &MatrixCurve::efficiency, 0.01, 1},
    {"launch_us", &MatrixCurve::launch_us, 0.5, 200},
    {"tile_depth", &MatrixCurve::tile_depth, 0, 4000},
    {"tail", &MatrixCurve::tail, 0, 1},
    {"unhidden", &MatrixCurve::unhidden, 0, 1},
    {"quantising", &MatrixCurve::quantising, 0, 10},
}};

constexpr std::array<CurveField<LinkCurve>, 7> link_fields{{
    {"efficiency", &LinkCurve::efficiency, 0.01, 1},
    {"latency_us", &LinkCurve::latency_us, 0.5, 500},
    {"peer_us", &LinkCurve::peer_us, 0, 50},
    {"half_mib", &LinkCurve::half_mib, 0, 64},
    {"knee", &LinkCurve::knee, 0.25, 1},
    {"congestion", &LinkCurve::congestion, 0, 5},
    {"channel_share", &LinkCurve::channel_share, 0, 0.5},
}};

constexpr std::array<std::string_view, algorithm_count> algorithm_names{"send_receive", "all_to_all", "ring"};

// The constants in force for one scenario.
struct Profile {
  std::array<KernelCurve, 2> attention;  // by Pass
  double fp32_rate = 1;                  // of attention, relative to 16 bits
  double streaming_efficiency = 1;       // fraction of the memory bandwidth that a copy reaches
  Seconds small_kernel;                  // the least time of a copy or merge
  double slowdown_beside_exchange = 0;
  LinkCurves links;

  // For whole steps.
  MatrixCurve matrix;
  MatrixCurve fp8_matrix;
  double reading_efficiency = 1;    // fraction of the memory bandwidth at which a matrix product reads
  double scan_efficiency = 1;       // fraction of the peak that a linear-attention or Mamba kernel reaches
  double host_copy_efficiency = 1;  // fraction of the PCIe link's rate
  // What is left of a short benchmark's rate in a long step: of kernels, and of ring collectives between nodes.
  double sustained_compute = 1;
  double sustained_network = 1;

  // Sentences about what is borrowed or guessed, to be shown where it matters.
  std::array<std::string, 2> attention_caveats;
  std::string matrix_caveat;
  std::map<std::pair<Tier, Algorithm>, std::string> link_caveats;
};

Profile built_in_profile(const Scenario& scenario);

// One of the figures that all GPUs share, for the fits that build on them.
double built_in_device_figure(std::string_view field);

}  // namespace seqplan
