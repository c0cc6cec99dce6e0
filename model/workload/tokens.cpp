#include "model/workload/tokens.hpp"

namespace seqplan {

Tokens::Tokens(std::initializer_list<TokenRun> runs) {
  for (const TokenRun& run : runs) append(run);
}

void Tokens::append(TokenRun run) {
  if (run.count <= 0) return;
  size_ += run.count;
  if (many_.use_count() > 1) many_ = std::make_shared<std::vector<TokenRun>>(*many_);
  if (count_ > 0) {
    TokenRun& last = many_ ? many_->back() : few_[count_ - 1];
    if (last.stride == run.stride && last.at(last.count) == run.first) {
      last.count += run.count;
      return;
    }
  }
  if (count_ < few_.size()) {
    few_[count_++] = run;
    return;
  }
  if (!many_) many_ = std::make_shared<std::vector<TokenRun>>(few_.begin(), few_.end());
  many_->push_back(run);
}

void Tokens::append(const Tokens& more) {
  for (const TokenRun& run : more.runs()) append(run);
}

Tokens Tokens::slice(Range rows) const {
  if (rows == Range{0, size_}) return *this;
  Tokens result;
  for (const TokenRun& run : runs()) {
    if (rows.end <= 0) break;
    const Range inside = overlap(rows, {0, run.count});
    result.append({run.at(inside.begin), inside.size(), run.stride});
    rows = rows.shifted(-run.count);
  }
  return result;
}

std::vector<Count> Tokens::positions() const {
  std::vector<Count> result;
  result.reserve(size_);
  for (const TokenRun& run : runs()) {
    for (Count index = 0; index < run.count; ++index) result.push_back(run.at(index));
  }
  return result;
}

}  // namespace seqplan
