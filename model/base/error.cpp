#include "model/base/error.hpp"

#include <fmt/format.h>

#include <utility>

namespace seqplan {

InputError::InputError(const std::string& mistake) : InputError(std::vector{mistake}) {}

InputError::InputError(std::vector<std::string> mistakes)
    : std::runtime_error(fmt::format("{}", fmt::join(mistakes, "\n"))), mistakes_(std::move(mistakes)) {}

}  // namespace seqplan
