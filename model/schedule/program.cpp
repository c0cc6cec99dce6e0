#include "model/schedule/program.hpp"

#include <fmt/format.h>

namespace seqplan {

std::span<const int> Program::heads(const View& view) const {
  return std::span(buffer(view).heads).subspan(view.heads.begin, view.heads.size());
}

std::vector<Tile> Program::tiles(const Mask& mask, const View& q, const View& k) const {
  return lower(mask, tokens(q), tokens(k));
}

std::string Program::describe(int operation) const {
  const Operation& op = operations[operation];
  return fmt::format("rank {}, operation {} ({} {})", rank, operation, name_of(op.pass), op.name);
}

}  // namespace seqplan
