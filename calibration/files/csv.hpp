// Tables as people and spreadsheets save them: with commas, semicolons or tabs, a title above the header, blank rows
// and any letter case. Cells are found by column name.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/base/units.hpp"

namespace seqplan {

// Of one file, be it a table or a log.
constexpr Count most_measured_rows = 100'000;

// Its functions throw InputError, naming the file, line and column.
struct CsvRow {
  std::string origin;
  std::map<std::string, std::string, std::less<>> cells;
  char decimal_mark = '.';  // of its file, or 0 if that does not show it

  [[nodiscard]] bool has(std::string_view column) const;  // and the cell is not empty
  [[nodiscard]] const std::string& text(std::string_view column) const;
  [[nodiscard]] double number(std::string_view column) const;  // finite and not negative
  [[nodiscard]] double positive(std::string_view column) const;
  [[nodiscard]] Count count(std::string_view column, Count least, Count most) const;
  [[nodiscard]] bool flag(std::string_view column) const;
  // From time_us, or the same in ns, ms or s. Nothing if the cell is empty.
  [[nodiscard]] std::optional<Seconds> time() const;
};

bool is_time_column(std::string_view name);

// In lower case, with underscores: "Time (µs)" is time_us.
using CsvHeader = std::vector<std::string>;

struct CsvTable {
  CsvHeader header;  // empty if no line is one
  std::vector<CsvRow> rows;
  std::vector<std::string> warnings;
};

// The header is the first line that `is_header` accepts.
CsvTable parse_csv(std::string_view text, const std::string& file_name,
                   const std::function<bool(const CsvHeader&)>& is_header);

// For a table that has a time column.
CsvTable parse_csv(std::string_view text, const std::string& file_name);

}  // namespace seqplan
