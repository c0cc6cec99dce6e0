#include "model/workload/mask.hpp"

#include <algorithm>
#include <cstdlib>

namespace seqplan {
namespace {

BlockTable table_of(int size, bool (*filled)(int row, int column)) {
  BlockTable table(size);
  for (int row = 0; row < size; ++row) {
    for (int column = 0; column < size; ++column) table[row] += filled(row, column) ? '1' : '0';
  }
  return table;
}

}  // namespace

bool Mask::allows(Count query, Count key) const {
  if (query == blank || key == blank) return false;
  if (query >= length || key >= length) return true;
  if (causal && key > query) return false;
  if (window && std::abs(query - key) >= *window) return false;
  if (std::ranges::upper_bound(document_ends, query) != std::ranges::upper_bound(document_ends, key)) return false;
  return std::ranges::all_of(tables, [&](const BlockTable& table) {
    const std::string& row = table[block_of(query, std::ssize(table), length)];
    return row[block_of(key, std::ssize(row), length)] == '1';
  });
}

const std::vector<MaskPattern>& mask_patterns() {
  static const std::vector<MaskPattern> patterns{
      {"ultraattn-strided", table_of(16, [](int i, int j) { return i / 4 == j / 4 && std::abs(i - j) < 3; }), false},
      {"ultraattn-global-local", table_of(16, [](int i, int j) { return i == 0 || j == 0 || i == j; }), false},
      {"ultraattn-star", table_of(4, [](int i, int j) { return j == 0 || i == j; }), true},
      {"ultraattn-streaming", table_of(8, [](int i, int j) { return j <= i && (j == 0 || i - j <= 2); }), true},
  };
  return patterns;
}

}  // namespace seqplan
