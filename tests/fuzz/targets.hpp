// What scripts/fuzz feeds: a function for each reader.
#pragma once

#include <map>
#include <string_view>

namespace seqplan::test {

// It may return or throw InputError. It throws std::logic_error if the reader accepted something that makes no sense.
using FuzzTarget = void (*)(std::string_view input);

// By the name of its folder under tests/fuzz/inputs.
const std::map<std::string_view, FuzzTarget>& fuzz_targets();

}  // namespace seqplan::test
