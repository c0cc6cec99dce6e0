// Writes labels beside points where they cover nothing else, and leaves out those that find no such place.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/page/canvas.hpp"

namespace seqplan::page {

class Labels {
 public:
  Labels(Canvas& canvas, const Box& area) : canvas_(canvas), area_(area) {}

  void avoid_point(Spot at);
  // A label crosses a line only where it has no other place.
  void avoid_line(Spot from, Spot to);

  // One that is far from its point is joined to it by a line. Returns whether it found a place.
  bool write(Spot point, const std::vector<std::string>& lines, bool strong);

 private:
  [[nodiscard]] bool is_free(const Box& box, Spot point, bool may_cross_lines) const;
  [[nodiscard]] std::optional<Box> place_for(Spot point, Spot size) const;

  Canvas& canvas_;
  Box area_;
  std::vector<Box> points_;
  std::vector<Box> lines_;    // as dots along them
  std::vector<Box> written_;  // labels
  std::vector<Box> leaders_;
};

}  // namespace seqplan::page
