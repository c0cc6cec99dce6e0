#include "cli/terminal/terminal.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdlib>
#include <iostream>
#include <string_view>

namespace seqplan {

Terminal terminal_behind(const std::ostream& stream) {
  constexpr std::size_t usual_columns = 80;
  const auto variable = [](const char* name) {
    const char* value = std::getenv(name);
    return std::string_view(value == nullptr ? "" : value);
  };
  if (&stream != &std::cout && &stream != &std::cerr) return {};
  const int descriptor = &stream == &std::cout ? STDOUT_FILENO : STDERR_FILENO;
  if (isatty(descriptor) == 0 || variable("TERM") == "dumb") return {};
  winsize size{};
  const bool has_size = ioctl(descriptor, TIOCGWINSZ, &size) == 0 && size.ws_col > 0;
  return {.colour = variable("NO_COLOR").empty(), .columns = has_size ? size.ws_col : usual_columns};
}

}  // namespace seqplan
