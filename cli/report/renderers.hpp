// The formats that render() chooses between. Each keeps a user's text from being taken for anything but text.
#pragma once

#include "cli/report/report.hpp"

namespace seqplan {

std::string terminal_text_of(const Report& report, Terminal terminal);
std::string markdown_of(const Report& report);

// The header has every field of any record. Ranges come last, as NAME.low and NAME.high; other lists are left out.
std::string csv_of(const std::vector<Json>& records);

}  // namespace seqplan
