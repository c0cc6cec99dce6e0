// What a buffer says that a cell holds, or what the cell really holds.
#pragma once

#include <fmt/format.h>

#include <string>

#include "model/schedule/buffer.hpp"

namespace seqplan::checking {

struct Label {
  Count token = blank;
  int head = blank;
  Role role = Role::q;

  [[nodiscard]] bool is_padding() const { return token == blank || head == blank; }
  [[nodiscard]] std::string describe() const {
    if (is_padding()) return fmt::format("padding of {}", name_of(role));
    return fmt::format("{} of token {}, head {}", name_of(role), token, head);
  }
  auto operator<=>(const Label&) const = default;
};

}  // namespace seqplan::checking
