// What is at the other end of a stream.
#pragma once

#include <iosfwd>

#include "cli/report/format.hpp"

namespace seqplan {

// Only std::cout and std::cerr can be terminals, and one with TERM=dumb counts as a file.
Terminal terminal_behind(const std::ostream& stream);

}  // namespace seqplan
