// Limits on a text, which a reader checks before it spends any memory on it. Each function throws InputError, naming
// `origin` and the limit. docs/limits.md lists them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "model/base/units.hpp"

namespace seqplan {

constexpr Count most_input_lines = 2'000'000;
constexpr int deepest_nesting = 50;
constexpr Count most_toml_keys = 10'000;
constexpr Count most_toml_items = 1'000'000;

// "x.csv: it has over 100 rows, which is the most that seqplan reads"
void refuse_if_over(Count count, Count most, std::string_view things, std::string_view origin);

void check_size(std::string_view text, Count most_mib, std::string_view origin);
void check_line_count(std::string_view text, std::string_view origin);

// They end with \n, or with \r in a text that has no \n.
std::vector<std::string_view> lines_of(std::string_view text, std::string_view origin);

// The parsers recurse over what is nested, and need up to a hundred times the bytes of a short value.
void check_toml_outline(std::string_view text, const std::string& file_name);
void check_json_outline(std::string_view text, Count most_values, std::string_view origin);

// For a message: its first 60 bytes, in whole characters, and "..." if there is more.
std::string excerpt(std::string_view text);

}  // namespace seqplan
