// Comma-separated files with a header, whose cells are found by column name.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace seqplan {

// Its functions throw InputError, naming the file, line and column.
struct CsvRow {
  std::string origin;
  std::map<std::string, std::string, std::less<>> cells;

  [[nodiscard]] const std::string& text(std::string_view column) const;
  [[nodiscard]] double number(std::string_view column) const;  // finite and not negative
  [[nodiscard]] double positive(std::string_view column) const;
};

std::vector<CsvRow> parse_csv(std::string_view text, const std::string& file_name);

}  // namespace seqplan
