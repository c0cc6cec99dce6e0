#include "cli/page/charts.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/base/overloaded.hpp"
#include "model/base/text.hpp"

namespace seqplan::page {
namespace {

bool has_data(const Plot& plot) {
  return std::ranges::any_of(plot.series, [](const Series& series) { return !series.points.empty(); });
}
bool has_data(const Bars& bars) { return !bars.bars.empty(); }
bool has_data(const HeatMap& map) {
  return !map.cells.empty() && !map.columns.categories.empty() && !map.rows.categories.empty();
}
bool has_data(const Lanes& lanes) { return !lanes.lanes.empty(); }

std::string legend_html(const Legend& legend) {
  constexpr Count most_entries = 32;
  if (legend.empty()) return "";
  std::string html = "<ul class=\"legend\">";
  for (Count index = 0; index < std::min(std::ssize(legend), most_entries); ++index) {
    html += fmt::format(R"(<li><svg viewBox="0 0 18 12" aria-hidden="true">{}</svg>{}</li>)", legend[index].symbol,
                        escaped(legend[index].name));
  }
  if (std::ssize(legend) > most_entries)
    html += fmt::format("<li>and {} more</li>", with_commas(std::ssize(legend) - most_entries));
  return html + "</ul>\n";
}

}  // namespace

std::string swatch(std::string_view colour) {
  return fmt::format(R"(<rect x="3" width="12" height="12" rx="2" fill="{}"/>)", colour);
}

std::string figure_of(const Chart& chart) {
  const auto as_it_is = [](const Drawing& drawing) { return drawing.svg; };
  const auto drawn = [&](const auto& content) {
    std::string html;
    if (!has_data(content)) return html;
    // Scaled down to a phone, the wide one's text could not be read. The style sheet shows one of the two.
    for (Canvas canvas : {Canvas(880, 13), Canvas(350, 12)}) {
      const double height = draw(canvas, content);
      html += canvas.svg(height + 2, chart.title);
    }
    return html + legend_html(legend_of(content));
  };
  const std::string body = std::visit(Overloaded{as_it_is, drawn}, chart.content);
  if (body.empty()) return "";
  return fmt::format("<figure id=\"{}\">\n<h2>{}</h2>\n{}<figcaption>{}</figcaption>\n</figure>\n", escaped(chart.id),
                     escaped(chart.title), body, escaped(chart.caption));
}

}  // namespace seqplan::page
