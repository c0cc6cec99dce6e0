#include "model/workload/tokens.hpp"

namespace seqplan {

Tokens::Tokens(std::initializer_list<TokenRun> runs) {
  for (const TokenRun& run : runs) append(run);
}

void Tokens::append(TokenRun run) {
  if (run.count <= 0) return;
  size_ += run.count;
  if (!runs_.empty() && runs_.back().stride == run.stride && runs_.back().at(runs_.back().count) == run.first) {
    runs_.back().count += run.count;
  } else {
    runs_.push_back(run);
  }
}

void Tokens::append(const Tokens& more) {
  for (const TokenRun& run : more.runs_) append(run);
}

Tokens Tokens::slice(Range rows) const {
  Tokens result;
  for (const TokenRun& run : runs_) {
    const Range inside = overlap(rows, {0, run.count});
    result.append({run.at(inside.begin), inside.size(), run.stride});
    rows = rows.shifted(-run.count);
  }
  return result;
}

std::vector<Count> Tokens::positions() const {
  std::vector<Count> result;
  result.reserve(size_);
  for (const TokenRun& run : runs_) {
    for (Count index = 0; index < run.count; ++index) result.push_back(run.at(index));
  }
  return result;
}

}  // namespace seqplan
