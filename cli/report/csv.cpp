#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <list>
#include <map>

#include "cli/report/plain_text.hpp"
#include "cli/report/renderers.hpp"
#include "model/base/text.hpp"

namespace seqplan {
namespace {

bool is_signed_number(std::string_view text) {
  if (text.size() < 2 || (text[0] != '-' && text[0] != '+') || text.find_first_of("0123456789.") != 1) return false;
  double number = 0;
  const char* end = text.data() + text.size();
  return std::from_chars(text.data() + 1, end, number).ptr == end;
}

// A spreadsheet takes what follows an apostrophe as text.
std::string csv_text(std::string_view raw) {
  std::string text = printable(raw, "\t\n");
  const std::string_view start = trimmed(raw).substr(0, 1);
  const bool is_formula = start.find_first_of("=+-@") == 0 || raw.starts_with('\t') || raw.starts_with('\r');
  if (is_formula && !is_signed_number(raw)) text.insert(0, "'");
  return text.find_first_of(",;\"\t\n") == std::string::npos ? text : '"' + replaced(text, "\"", "\"\"") + '"';
}

std::string csv_value(const Json& value) {
  if (value.is_string()) return csv_text(value.get_ref<const std::string&>());
  const std::string text = value.dump();
  return text == "null" ? "" : text;
}

struct CsvRecord {
  using Cells = std::vector<std::pair<std::string, std::string>>;
  Cells plain;
  Cells ranges;

  void add(const Json& value, const std::string& name) {
    if (value.is_primitive()) plain.emplace_back(name, csv_value(value));
    // A setting of two numbers, such as a grid, is no range.
    if (value.is_array() && value.size() == 2 && value[0].is_number() && value[1].is_number() &&
        name.find("settings.") == std::string::npos) {
      ranges.emplace_back(name + ".low", csv_value(value[0]));
      ranges.emplace_back(name + ".high", csv_value(value[1]));
    }
    if (!value.is_object()) return;
    for (const auto& [key, child] : value.items()) add(child, name.empty() ? key : fmt::format("{}.{}", name, key));
  }
};

// A new name goes before the next one of its record, so that the fields of one object stay together.
std::vector<std::string> names_in(const std::vector<CsvRecord>& records, CsvRecord::Cells CsvRecord::* cells) {
  std::list<std::string> names;
  std::map<std::string_view, std::list<std::string>::iterator> places;
  for (const CsvRecord& record : records) {
    auto next = names.end();
    for (std::size_t index = (record.*cells).size(); index-- > 0;) {
      const std::string& name = (record.*cells)[index].first;
      const auto [place, is_new] = places.try_emplace(name);
      if (is_new) place->second = names.insert(next, name);
      next = place->second;
    }
  }
  return {names.begin(), names.end()};
}

}  // namespace

std::string csv_of(const std::vector<Json>& records) {
  if (records.empty()) return "";
  std::vector<CsvRecord> rows(records.size());
  for (std::size_t index = 0; index < records.size(); ++index) rows[index].add(records[index], "");

  std::vector<std::string> names = names_in(rows, &CsvRecord::plain);
  // Its place must not depend on whether the first record has a result.
  std::ranges::stable_partition(names, [](const std::string& name) { return name != "error"; });
  std::ranges::move(names_in(rows, &CsvRecord::ranges), std::back_inserter(names));

  std::vector<std::string> cells(names.size());
  std::ranges::transform(names, cells.begin(), csv_text);
  std::string text = fmt::format("{}\n", fmt::join(cells, ","));
  for (const CsvRecord& row : rows) {
    std::map<std::string_view, std::string_view> by_name(row.plain.begin(), row.plain.end());
    by_name.insert(row.ranges.begin(), row.ranges.end());
    for (std::size_t column = 0; column < names.size(); ++column) cells[column] = by_name[names[column]];
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  return text;
}

}  // namespace seqplan
