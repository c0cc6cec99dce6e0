#include "cli/page/labels.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace seqplan::page {
namespace {

constexpr double beside = 9;

Box square_at(Spot at, double half) { return {at.x - half, at.y - half, at.x + half, at.y + half}; }

std::vector<Box> dots_along(Spot from, Spot to) {
  const int steps = 1 + static_cast<int>(std::hypot(to.x - from.x, to.y - from.y) / 6);
  std::vector<Box> dots;
  dots.reserve(steps + 1);
  for (int step = 0; step <= steps; ++step)
    dots.push_back(
        square_at({std::lerp(from.x, to.x, 1.0 * step / steps), std::lerp(from.y, to.y, 1.0 * step / steps)}, 1));
  return dots;
}

Spot nearest_in(const Box& box, Spot point) {
  return {std::clamp(point.x, box.left, box.right), std::clamp(point.y, box.top, box.bottom)};
}

bool meets_any(const Box& box, const std::vector<Box>& others) {
  return std::ranges::any_of(others, [&](const Box& other) { return box.overlaps(other); });
}

}  // namespace

void Labels::avoid_point(Spot at) { points_.push_back(square_at(at, 5)); }

void Labels::avoid_line(Spot from, Spot to) {
  constexpr std::size_t most_dots = 20'000;
  if (lines_.size() < most_dots) std::ranges::move(dots_along(from, to), std::back_inserter(lines_));
}

bool Labels::is_free(const Box& box, Spot point, bool may_cross_lines) const {
  if (box.left < area_.left || box.right > area_.right || box.top < area_.top || box.bottom > area_.bottom)
    return false;
  const Box padded{box.left - 3, box.top - 1, box.right + 3, box.bottom + 1};
  if (meets_any(padded, written_) || meets_any(box, leaders_) || meets_any(box, points_)) return false;
  if (!may_cross_lines && meets_any(box, lines_)) return false;
  return std::ranges::none_of(dots_along(point, nearest_in(box, point)),
                              [&](const Box& dot) { return meets_any(dot, written_); });
}

std::optional<Box> Labels::place_for(Spot point, Spot size) const {
  constexpr std::array<Spot, 8> directions{{{1, 0}, {-1, 0}, {1, -1}, {1, 1}, {-1, -1}, {-1, 1}, {0, -1}, {0, 1}}};
  for (const bool may_cross_lines : {false, true}) {
    for (const double distance : {beside, 22.0, 40.0, 60.0}) {
      for (const Spot direction : directions) {
        const double reach = distance / std::hypot(direction.x, direction.y);
        double left = point.x + direction.x * reach + (direction.x - 1) / 2 * size.x;
        if (direction.x == 0) left = std::max(area_.left, std::min(left, area_.right - size.x - 0.01));
        const double top = point.y + direction.y * reach + (direction.y - 1) / 2 * size.y;
        if (const Box box{left, top, left + size.x, top + size.y}; is_free(box, point, may_cross_lines)) return box;
      }
    }
  }
  return {};
}

bool Labels::write(Spot point, const std::vector<std::string>& lines, bool strong) {
  constexpr double bolder = 1.15;
  Spot size{0, canvas_.line_height() * static_cast<double>(lines.size())};
  for (const std::string& line : lines) size.x = std::max(size.x, canvas_.width_of(line) * (strong ? bolder : 1));
  const std::optional<Box> box = place_for(point, size);
  if (!box) return false;
  const Spot end = nearest_in(*box, point);
  // Beside another point too, it would not be clear whose it is.
  const Box around{box->left - beside, box->top - beside, box->right + beside, box->bottom + beside};
  const auto neighbours = std::ranges::count_if(points_, [&](const Box& other) { return around.overlaps(other); });
  if (std::hypot(end.x - point.x, end.y - point.y) > beside + 1 || neighbours > 1) {
    canvas_.line(point, end, "leader");
    std::ranges::move(dots_along(point, end), std::back_inserter(leaders_));
  }
  // The text clings to the side of its point, since most fonts leave a part of the box empty.
  Anchor anchor = Anchor::middle;
  if (end.x == box->left) anchor = Anchor::start;
  if (end.x == box->right) anchor = Anchor::end;
  Spot at{anchor == Anchor::middle ? (box->left + box->right) / 2 : end.x, box->top + canvas_.line_height() / 2};
  for (const std::string& line : lines) {
    canvas_.text(at, line, {anchor, strong ? "label strong" : "label"});
    at.y += canvas_.line_height();
  }
  written_.push_back(*box);
  return true;
}

}  // namespace seqplan::page
