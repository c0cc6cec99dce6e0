#include <fmt/format.h>

#include <algorithm>

#include "model/scenario/keys.hpp"

namespace seqplan {

std::string default_of(const Key& key) {
  const std::string_view text = key.fallback.text;
  switch (key.fallback.kind) {
    case Default::Kind::value: return std::string(text);
    case Default::Kind::same_as: return fmt::format("`{}`", text);
    case Default::Kind::absent: return text.empty() ? "none" : std::string(text);
    case Default::Kind::required: return text.empty() ? "required" : fmt::format("from {}", text);
  }
  return "";
}

const Key* key_named(std::string_view name) {
  const auto found = std::ranges::find(keys(), name, &Key::name);
  return found == keys().end() ? nullptr : &*found;
}

}  // namespace seqplan
