// Each kind of chart: its drawing, which returns the height that it took, and its legend.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "cli/page/canvas.hpp"
#include "cli/report/chart.hpp"

namespace seqplan::page {

// Okabe and Ito's colours, which readers with colour blindness can tell apart, and three of Paul Tol's.
constexpr std::string_view blue = "#0072b2";
constexpr std::string_view sky_blue = "#56b4e9";
constexpr std::string_view green = "#009e73";
constexpr std::string_view vermilion = "#d55e00";  // exposed communication, wherever that is drawn
constexpr std::string_view grey = "#aeb6bf";
constexpr std::array<std::string_view, 9> palette{blue,      "#e69f00", green,     "#cc79a7", sky_blue,
                                                  "#332288", "#999933", "#882255", "#555555"};

struct LegendEntry {
  std::string symbol;  // SVG, within 18 x 12
  std::string name;
};

using Legend = std::vector<LegendEntry>;

std::string swatch(std::string_view colour);

double draw(Canvas& canvas, const Plot& plot);
double draw(Canvas& canvas, const Bars& bars);
double draw(Canvas& canvas, const HeatMap& map);
double draw(Canvas& canvas, const Lanes& lanes);

Legend legend_of(const Plot& plot);
Legend legend_of(const Bars& bars);
Legend legend_of(const HeatMap& map);
Legend legend_of(const Lanes& lanes);

// A <figure>, drawn once for a laptop and once for a phone. Empty if the chart has no data.
std::string figure_of(const Chart& chart);

}  // namespace seqplan::page
