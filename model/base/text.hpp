// Numbers, quantities and lists as people read them.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/units.hpp"

namespace seqplan {

std::string with_commas(Count value);                     // 1,048,576
std::string counted(Count value, std::string_view noun);  // 1 node, 2 nodes
std::string to_text(Seconds time);                        // 12.3 ms
std::string to_text(Bytes size);                          // 1.50 GiB
std::string to_text(Bandwidth rate);                      // 450 GB/s
std::string to_text(FlopRate rate);                       // 989 TFLOP/s
std::string percent(double fraction);                     // 4.2%

std::string money(double amount);        // 0.0412, 2.50, 1,250,000
std::string short_tokens(Count tokens);  // 128k, 1M, 75,600

// "a, b or c"
std::string listed(const std::vector<std::string>& items, std::string_view last_joint = "or");

std::string lower_case(std::string_view text);
std::string_view trimmed(std::string_view text);
std::vector<std::string> split(std::string_view text, char separator);

// The candidate that `word` is most likely a misspelling of, if any is close.
std::optional<std::string> nearest(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace seqplan
