#include "model/schedule/buffer.hpp"

#include <array>
#include <numeric>

namespace seqplan {

std::string_view name_of(Role role) {
  constexpr std::array<std::string_view, 9> names{"Q", "K", "V", "O", "LSE", "dO", "dQ", "dK", "dV"};
  return names.at(static_cast<std::size_t>(role));
}

Heads heads_in(Range range) {
  Heads heads(range.size());
  std::iota(heads.begin(), heads.end(), static_cast<int>(range.begin));
  return heads;
}

bool is_contiguous(const Buffer& buffer, const View& view) {
  const Count per_group = buffer.heads_per_group();
  const bool whole_groups = view.heads.begin % per_group == 0 && view.heads.size() % per_group == 0;
  return whole_groups && (view.heads.size() == per_group || view.rows.size() == buffer.tokens.size());
}

View part_of(const Buffer& buffer, const View& view, int index, int parts) {
  if (view.heads.size() > buffer.heads_per_group()) return view.with_heads(part_of(view.heads, index, parts));
  return view.with_rows(part_of(view.rows, index, parts));
}

}  // namespace seqplan
