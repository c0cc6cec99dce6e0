#pragma once

#include <cstdint>

namespace seqplan {

enum class Format : std::uint8_t { text, json, csv, markdown };

}  // namespace seqplan
