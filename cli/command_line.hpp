#pragma once

#include <iosfwd>
#include <string>
#include <vector>

namespace seqplan {

// Returns the exit status: 0 answered, 1 a run or check failed, 2 bad input. `arguments` lack the program's name.
int run_command_line(std::vector<std::string> arguments, std::ostream& out, std::ostream& errors);

}  // namespace seqplan
