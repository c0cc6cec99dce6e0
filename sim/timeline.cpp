#include "sim/timeline.hpp"

#include <algorithm>

namespace seqplan {

Seconds end_of(const Timeline& timeline) {
  Seconds end;
  for (const RankTimeline& rank : timeline) {
    for (const Timing& task : rank.tasks) end = std::max(end, task.span.end);
  }
  return end;
}

std::vector<Interval> merged(std::vector<Interval> intervals) {
  std::ranges::sort(intervals, {}, &Interval::start);
  std::size_t kept = 0;
  for (const Interval& interval : intervals) {
    if (kept > 0 && interval.start <= intervals[kept - 1].end) {
      intervals[kept - 1].end = std::max(intervals[kept - 1].end, interval.end);
    } else {
      intervals[kept++] = interval;
    }
  }
  intervals.resize(kept);
  return intervals;
}

}  // namespace seqplan
