#pragma once

#include <cstddef>
#include <cstdint>

namespace seqplan {

enum class Format : std::uint8_t { text, json, csv, markdown };

// Where text goes. The default is a file or a pipe.
struct Terminal {
  bool colour = false;
  std::size_t columns = 0;  // lines are not wrapped without any
};

}  // namespace seqplan
