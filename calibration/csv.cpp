#include "calibration/csv.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "model/base/error.hpp"
#include "model/base/text.hpp"

namespace seqplan {
namespace {

std::vector<std::string> cells_of(std::string_view line) {
  std::vector<std::string> cells(1);
  bool quoted = false;
  for (std::size_t at = 0; at < line.size(); ++at) {
    if (quoted && line.substr(at, 2) == "\"\"") {
      cells.back() += line[at++];
    } else if (line[at] == '"') {
      quoted = !quoted;
    } else if (line[at] == ',' && !quoted) {
      cells.emplace_back();
    } else {
      cells.back() += line[at];
    }
  }
  for (std::string& cell : cells) cell = std::string(trimmed(cell));
  return cells;
}

}  // namespace

const std::string& CsvRow::text(std::string_view column) const {
  const auto cell = cells.find(column);
  if (cell == cells.end()) throw InputError(fmt::format("{}: the header has no column {}", origin, column));
  return cell->second;
}

double CsvRow::number(std::string_view column) const {
  const std::string& cell = text(column);
  double value = 0;
  const auto [rest, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  if (error != std::errc() || rest != cell.data() + cell.size() || !std::isfinite(value) || value < 0) {
    throw InputError(fmt::format("{}: {}: expected a number from 0 up, not \"{}\"", origin, column, cell));
  }
  return value;
}

double CsvRow::positive(std::string_view column) const {
  const double value = number(column);
  if (value == 0) throw InputError(fmt::format("{}: {}: expected a number above 0", origin, column));
  return value;
}

std::vector<CsvRow> parse_csv(std::string_view text, const std::string& file_name) {
  std::vector<std::string> header;
  std::vector<CsvRow> rows;
  int line_number = 0;
  for (const std::string& line : split(text, '\n')) {
    const std::string origin = fmt::format("{}:{}", file_name, ++line_number);
    const std::vector<std::string> cells = cells_of(header.empty() ? lower_case(line) : line);
    if (std::ranges::all_of(cells, &std::string::empty)) continue;
    if (header.empty()) {
      header = cells;
      continue;
    }
    if (cells.size() != header.size()) {
      throw InputError(fmt::format("{}: the row has {}, but the header has {}", origin,
                                   counted(std::ssize(cells), "cell"), header.size()));
    }
    CsvRow& row = rows.emplace_back(CsvRow{origin});
    for (std::size_t column = 0; column < cells.size(); ++column) row.cells[header[column]] = cells[column];
  }
  return rows;
}

}  // namespace seqplan
