// A schedule as JSON lines: a header, and then a line for each rank. It carries a schedule from seqplan to seqplan-gpu,
// and is made again whenever it is needed, so only this version of the format is read.
#pragma once

#include <string>
#include <string_view>

#include "backend/micro_schedules.hpp"

namespace seqplan {

constexpr int schedule_format = 1;

// `about` tells a person which scenario it came from. Throws InputError if the text would be too large to read.
std::string schedule_text(const WholeSchedule& schedule, std::string_view about);

// Throws InputError, naming the file, the line and the cause, unless every program is well formed.
WholeSchedule parse_schedule(std::string_view text, const std::string& file_name);

}  // namespace seqplan
