// What the fullest GPU holds at its peak.
#pragma once

#include <string>
#include <vector>

#include "model/base/units.hpp"

namespace seqplan {

struct MemoryPart {
  std::string name;
  Bytes size;
};

struct Memory {
  std::vector<MemoryPart> parts;  // they add up to the peak
  Bytes peak;
  Bytes capacity;

  [[nodiscard]] bool fits() const { return peak <= capacity; }
};

}  // namespace seqplan
