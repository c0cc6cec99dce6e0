#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "cli/page/charts.hpp"
#include "cli/page/labels.hpp"
#include "cli/page/scale.hpp"

namespace seqplan::page {
namespace {

// More marks than this are numbered, and the legend says what they are.
constexpr std::size_t most_named_marks = 3;
// More points than this get neither tooltips nor ranges, which would make the page large and the plot a blur.
constexpr std::size_t most_detailed_points = 600;

std::string_view colour_of_series(std::size_t index) { return palette.at(index % palette.size()); }

// Shapes tell series apart in print too, and after the colours have run out.
std::string marker_of(std::size_t series, Spot at, double radius) {
  const std::string start = fmt::format("M{:.1f} {:.1f}", at.x, at.y);
  const double wider = 1.25 * radius;
  switch (series % 4) {
    case 0:
      return start + fmt::format("m-{0:g} 0a{0:g} {0:g} 0 1 0 {1:g} 0a{0:g} {0:g} 0 1 0 -{1:g} 0", radius, 2 * radius);
    case 1: return start + fmt::format("m-{0:g} -{0:g}h{1:g}v{1:g}h-{1:g}z", 0.9 * radius, 1.8 * radius);
    case 2: return start + fmt::format("m0 -{0:g}l{0:g} {1:g}h-{2:g}z", wider, 1.7 * wider, 2 * wider);
    default: return start + fmt::format("m0 -{0:g}l{0:g} {0:g}l-{0:g} {0:g}l-{0:g} -{0:g}z", wider);
  }
}

std::string stroke_of(std::size_t series) {
  constexpr std::array<std::string_view, 3> dashes{"", R"( stroke-dasharray="6 3")", R"( stroke-dasharray="2 3")"};
  return fmt::format(R"(class="curve" stroke="{}"{})", colour_of_series(series),
                     dashes.at(series / palette.size() % dashes.size()));
}

bool is_drawable(const ChartPoint& point) { return std::isfinite(point.x) && std::isfinite(point.y); }

// The points of a series that land on one spot.
struct Heap {
  std::size_t series = 0;
  Spot at;
  std::vector<const ChartPoint*> points;  // a highlighted one first
};

class PlotDrawing {
 public:
  PlotDrawing(Canvas& canvas, const Plot& plot) : canvas_(canvas), plot_(plot) {
    choose_scales();
    for (const Tick& tick : y_.ticks()) names_ = std::max(names_, canvas.width_of(tick.label));
    names_ = std::min(names_, canvas.width() / 3);
    const std::size_t mark_rows = plot.marks.size() > most_named_marks ? 1 : plot.marks.size();
    const double top = static_cast<double>(1 + mark_rows) * canvas.line_height() + 10;
    area_ = {names_ + 8, top, canvas.width() - 8, top + (canvas.is_narrow() ? 250 : 320)};
  }

  double draw() {
    const double bottom = draw_axes();
    Labels labels(canvas_, {area_.left + 2, area_.top, area_.right, area_.bottom});
    draw_marks(labels);
    if (plot_.diagonal) {
      canvas_.line({area_.left, area_.bottom}, {area_.right, area_.top}, "mark");
      labels.avoid_line({area_.left, area_.bottom}, {area_.right, area_.top});
    }
    for (std::size_t series = 0; series < plot_.series.size(); ++series) {
      if (plot_.series[series].joined) draw_curve(series, labels);
    }
    std::vector<Heap> heaps = gather();
    std::ranges::stable_partition(heaps, [](const Heap& heap) { return heap.points.front()->highlighted; });
    for (const Heap& heap : heaps) {
      labels.avoid_point(heap.at);
      if (is_detailed_ && !has_band(plot_.series[heap.series])) draw_range(heap, labels);
    }
    write_labels(heaps, labels);
    draw_markers(heaps);
    return bottom;
  }

 private:
  void choose_scales() {
    std::vector<double> xs;
    std::vector<double> ys;
    for (const Series& series : plot_.series) {
      for (const ChartPoint& point : series.points) {
        if (!is_drawable(point)) continue;
        xs.push_back(point.x);
        ys.push_back(point.y);
        if (point.span) ys.insert(ys.end(), {point.span->first, point.span->second});
      }
    }
    is_detailed_ = xs.size() <= most_detailed_points;
    for (const ChartMark& mark : plot_.marks) {
      if (xs.empty() || mark.at < std::ranges::min(xs) || mark.at > std::ranges::max(xs)) xs.push_back(mark.at);
    }
    if (plot_.diagonal) xs.insert(xs.end(), ys.begin(), ys.end());
    x_ = Scale::around(plot_.x, xs, canvas_.is_narrow() || plot_.diagonal ? 5 : 8);
    y_ = plot_.diagonal ? x_ : Scale::around(plot_.y, ys, 5);
  }

  [[nodiscard]] Spot spot_of(double x, double y) const { return {x_.x_in(area_, x), y_.y_in(area_, y)}; }

  // Bands of many curves would hide each other.
  [[nodiscard]] bool has_band(const Series& series) const {
    return series.joined && series.points.size() > 1 && plot_.series.size() <= 4;
  }

  double draw_axes() {
    const auto title_of = [](const ChartAxis& axis, const Scale& scale) {
      return axis.title + (scale.is_logarithmic() ? " (log scale)" : "");
    };
    canvas_.text({0, canvas_.line_height() / 2}, canvas_.shortened(title_of(plot_.y, y_), canvas_.width()),
                 {.classes = "muted"});
    double last = area_.bottom + canvas_.line_height();
    for (const Tick& tick : y_.ticks()) {
      const double y = y_.y_in(area_, tick.at);
      if (last - y < canvas_.line_height() - 0.01) continue;
      last = y;
      canvas_.line({area_.left, y}, {area_.right, y}, tick.at == 0 && plot_.y.categories.empty() ? "axis" : "grid");
      canvas_.text({names_, y}, canvas_.shortened(tick.label, names_), {Anchor::end, "muted", tick.label});
    }
    const double bottom = (plot_.x.categories.empty() ? draw_tick_labels : draw_category_labels)(canvas_, x_, area_);
    return canvas_.text_near({(area_.left + area_.right) / 2, bottom + 12}, title_of(plot_.x, x_), "muted").bottom;
  }

  void draw_marks(Labels& labels) {
    const bool are_named = plot_.marks.size() <= most_named_marks;
    const double height = canvas_.line_height();
    std::map<int, Box> drawn;  // by place, with their numbers
    for (std::size_t index = 0; index < plot_.marks.size(); ++index) {
      const ChartMark& mark = plot_.marks[index];
      const double x = x_.x_in(area_, mark.at);
      const double y = 4 + height * (1.5 + (are_named ? static_cast<double>(index) : 0));
      const auto [place, is_new] = drawn.try_emplace(static_cast<int>(x / 3));
      if (!is_new && !are_named) continue;
      canvas_.line({x, are_named ? area_.top - 4 : y + height / 2}, {x, area_.bottom}, "mark",
                   fmt::format("{}: {}", value_text(mark.at, plot_.x), mark.label));
      labels.avoid_line({x, area_.top}, {x, area_.bottom});
      const std::string number = std::to_string(index + 1);
      const double half = canvas_.width_of(number) / 2 + 4;
      const Box wanted{x - half, y - 1, x + half, y + 1};
      if (are_named) {
        name_mark(mark.label, {x, y});
      } else if (std::ranges::none_of(drawn, [&](const auto& other) { return other.second.overlaps(wanted); })) {
        place->second = canvas_.text_near({x, y}, number);
      }
    }
  }

  // Each name has a row to itself, where an arrow points down at its line.
  void name_mark(const std::string& name, Spot at) {
    const bool to_the_left = at.x > canvas_.width() / 2;
    const double room = (to_the_left ? at.x : canvas_.width() - at.x) - 8;
    if (canvas_.width_of(name) > room) {
      canvas_.text_near(at, name);
      return;
    }
    canvas_.path(fmt::format("M{:.1f} {:.1f}m-4 -3h8l-4 7z", at.x, at.y), R"(fill="#59636e")");
    canvas_.text({at.x + (to_the_left ? -8 : 8), at.y}, name, {to_the_left ? Anchor::end : Anchor::start});
  }

  void draw_curve(std::size_t index, Labels& labels) {
    const Series& series = plot_.series[index];
    const double least_step = is_detailed_ ? 0.5 : 2;
    std::string line;
    std::string upper;
    std::string lower;
    std::optional<Spot> last;
    for (const ChartPoint& point : series.points) {
      if (!is_drawable(point)) {
        last.reset();
        continue;
      }
      const Spot at = spot_of(point.x, point.y);
      if (last && std::hypot(at.x - last->x, at.y - last->y) < least_step) continue;
      line += fmt::format("{}{:.1f} {:.1f}", last ? 'L' : 'M', at.x, at.y);
      if (last) labels.avoid_line(*last, at);
      last = at;
      if (!point.span || !has_band(series)) continue;
      upper += fmt::format("{}{:.1f} {:.1f}", upper.empty() ? 'M' : 'L', at.x, y_.y_in(area_, point.span->second));
      lower.insert(0, fmt::format("L{:.1f} {:.1f}", at.x, y_.y_in(area_, point.span->first)));
    }
    canvas_.path(upper + lower, fmt::format(R"(class="band" fill="{}")", colour_of_series(index)));
    canvas_.path(line, stroke_of(index), series.name);
  }

  [[nodiscard]] std::vector<Heap> gather() const {
    constexpr double apart = 6;
    std::vector<Heap> heaps;
    for (std::size_t series = 0; series < plot_.series.size(); ++series) {
      const auto first = std::ssize(heaps);
      const bool is_only_a_line =
          plot_.series[series].joined && (!is_detailed_ || plot_.series[series].points.size() > 40);
      for (const ChartPoint& point : plot_.series[series].points) {
        if (!is_drawable(point) || (is_only_a_line && !point.highlighted && plot_.series[series].points.size() > 1))
          continue;
        const Spot at = spot_of(point.x, point.y);
        const auto near = std::find_if(heaps.begin() + first, heaps.end(), [&](const Heap& heap) {
          return std::abs(heap.at.x - at.x) < apart && std::abs(heap.at.y - at.y) < apart;
        });
        Heap& heap = near == heaps.end() ? heaps.emplace_back(Heap{series, at}) : *near;
        heap.points.push_back(&point);
        if (point.highlighted && !heap.points.front()->highlighted) {
          std::swap(heap.points.front(), heap.points.back());
          heap.at = at;
        }
      }
    }
    return heaps;
  }

  void draw_range(const Heap& heap, Labels& labels) {
    const std::optional<std::pair<double, double>>& span = heap.points.front()->span;
    if (!span) return;
    const double low = y_.y_in(area_, span->first);
    const double high = y_.y_in(area_, span->second);
    canvas_.path(fmt::format("M{:.1f} {:.1f}h6m-3 0V{:.1f}m-3 0h6", heap.at.x - 3, low, high),
                 fmt::format(R"(class="range" stroke="{}")", colour_of_series(heap.series)));
    labels.avoid_line({heap.at.x, low}, {heap.at.x, high});
  }

  void write_labels(const std::vector<Heap>& heaps, Labels& labels) const {
    int left = canvas_.is_narrow() ? 5 : 12;
    int tries = 60;
    const double room = area_.width() * (canvas_.is_narrow() ? 0.6 : 0.33);
    const Heap* before = nullptr;
    for (const Heap& heap : heaps) {
      const ChartPoint& point = *heap.points.front();
      // Along a curve, a label is written where it changes.
      const bool repeats = before != nullptr && before->series == heap.series && plot_.series[heap.series].joined &&
                           before->points.front()->label == point.label;
      before = &heap;
      if (point.label.empty() || repeats || (!is_detailed_ && !point.highlighted)) continue;
      std::vector<std::string> lines = canvas_.lines_of(point.label, room, 2);
      if (heap.points.size() > 1) {
        const std::string others = fmt::format("and {} more", heap.points.size() - 1);
        if (canvas_.width_of(lines.back() + ' ' + others) <= room) {
          lines.back() += ' ' + others;
        } else {
          lines.push_back(others);
        }
      }
      if (labels.write(heap.at, lines, point.highlighted)) --left;
      if (left == 0 || --tries == 0) return;
    }
  }

  [[nodiscard]] std::string tooltip_of(const Heap& heap) const {
    constexpr std::size_t most_listed = 8;
    std::string text = plot_.series.size() > 1 ? plot_.series[heap.series].name : "";
    for (std::size_t index = 0; index < std::min(most_listed, heap.points.size()); ++index) {
      const ChartPoint& point = *heap.points[index];
      if (!text.empty()) text += '\n';
      if (!point.label.empty()) text += point.label + ": ";
      text += fmt::format("{} {}, {} {}", plot_.x.title, value_text(point.x, plot_.x), plot_.y.title,
                          value_text(point.y, plot_.y));
      if (point.span)
        text += fmt::format(" (likely {} to {})", value_text(point.span->first, plot_.y),
                            value_text(point.span->second, plot_.y));
    }
    return heap.points.size() > most_listed ? fmt::format("{}\nand {} more", text, heap.points.size() - most_listed)
                                            : text;
  }

  // The last first, so that highlighted points lie on top.
  void draw_markers(const std::vector<Heap>& heaps) {
    std::vector<std::string> crowds(plot_.series.size());
    for (const Heap& heap : heaps) {
      if (!is_detailed_) crowds[heap.series] += fmt::format("M{:.0f} {:.0f}h0", heap.at.x, heap.at.y);
    }
    for (std::size_t series = 0; series < crowds.size(); ++series)
      canvas_.path(crowds[series], fmt::format(R"(class="crowd" stroke="{}")", colour_of_series(series)),
                   plot_.series[series].name);
    for (std::size_t index = std::min(heaps.size(), most_detailed_points); index-- > 0;) {
      const Heap& heap = heaps[index];
      const bool strong = heap.points.front()->highlighted;
      if (!is_detailed_ && !strong) continue;
      canvas_.path(marker_of(heap.series, heap.at, strong ? 6 : 4.5),
                   fmt::format(R"(class="point{}" fill="{}")", strong ? " chosen" : "", colour_of_series(heap.series)),
                   tooltip_of(heap));
    }
  }

  Canvas& canvas_;
  const Plot& plot_;
  Scale x_;
  Scale y_;
  double names_ = 0;  // the width of the y axis' labels
  Box area_;
  bool is_detailed_ = true;
};

}  // namespace

double draw(Canvas& canvas, const Plot& plot) { return PlotDrawing(canvas, plot).draw(); }

Legend legend_of(const Plot& plot) {
  Legend legend;
  for (std::size_t index = 0; index < plot.series.size() && plot.series.size() > 1; ++index) {
    const Series& series = plot.series[index];
    const std::string line = series.joined ? fmt::format(R"(<path d="M0 6h18" {}/>)", stroke_of(index)) : "";
    legend.push_back(
        {fmt::format(R"({}<path d="{}" fill="{}"/>)", line, marker_of(index, {9, 6}, 4), colour_of_series(index)),
         series.name});
  }
  for (std::size_t index = 0; index < plot.marks.size() && plot.marks.size() > most_named_marks; ++index)
    legend.push_back(
        {R"(<path d="M9 0v12" class="mark"/>)", fmt::format("{}: {}", index + 1, plot.marks[index].label)});
  return legend;
}

}  // namespace seqplan::page
