#include "cli/report/report.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "model/base/text.hpp"

namespace seqplan {
namespace {

using Row = std::vector<std::string>;

std::string replaced(std::string_view text, char letter, std::string_view with) {
  return fmt::format("{}", fmt::join(split(text, letter), with));
}

std::size_t width_of(std::string_view text) {
  return std::ranges::count_if(text, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

std::string aligned(const Table& table) {
  std::vector<Row> rows = table.rows;
  if (!table.header.empty()) rows.insert(rows.begin(), table.header);
  // A row's last cell may run on, unless it has to line up on the right.
  std::vector<std::size_t> widths;
  for (const Row& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (std::size_t column = 0; column < row.size(); ++column) {
      if (column + 1 < row.size() || table.right_aligned.contains(column))
        widths[column] = std::max(widths[column], width_of(row[column]));
    }
  }
  std::string text;
  for (const Row& row : rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      const std::string gap(widths[column] - std::min(widths[column], width_of(row[column])), ' ');
      text += "  " + (table.right_aligned.contains(column) ? gap + row[column] : row[column] + gap);
    }
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text;
}

std::string markdown(const Table& table) {
  std::size_t columns = table.header.size();
  for (const Row& row : table.rows) columns = std::max(columns, row.size());
  const auto line = [&](Row row) {
    row.resize(columns);
    for (std::string& cell : row) cell = replaced(cell, '|', "\\|");
    return fmt::format("| {} |\n", fmt::join(row, " | "));
  };
  Row rule;
  for (std::size_t column = 0; column < columns; ++column)
    rule.emplace_back(table.right_aligned.contains(column) ? "--:" : "---");
  std::string text = line(table.header) + line(rule);
  for (const Row& row : table.rows) text += line(row);
  return text;
}

std::string for_people(const Report& report, bool as_markdown) {
  std::vector<std::string> paragraphs;
  const auto add_lines = [&](const std::vector<std::string>& lines, std::string_view prefix, std::string_view ending) {
    std::string text;
    for (const std::string& line : lines)
      text += fmt::format("{}{}{}", prefix, line, &line == &lines.back() ? "\n" : ending);
    if (!text.empty()) paragraphs.push_back(text);
  };
  const std::string_view line_break = as_markdown ? "\n\n" : "\n";
  if (!report.title.empty()) add_lines(split(report.title, '\n'), "", line_break);
  for (const Table& table : report.tables) paragraphs.push_back(as_markdown ? markdown(table) : aligned(table));
  if (!report.picture.empty()) paragraphs.push_back(report.picture);
  add_lines(report.notes, "- ", "\n");
  add_lines(report.closing, "", line_break);
  if (!report.answer.empty()) add_lines({report.answer}, "", line_break);
  return fmt::format("{}", fmt::join(paragraphs, "\n"));
}

std::string dumped(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

// Lists have no place in a row.
void add_fields(const Json& value, const std::string& name, Json& fields) {
  if (value.is_primitive()) fields[name] = value;
  if (!value.is_object()) return;
  for (const auto& [key, child] : value.items())
    add_fields(child, name.empty() ? key : fmt::format("{}.{}", name, key), fields);
}

std::string csv_cell(const Json& value) {
  const std::string text = value.is_string() ? value.get<std::string>() : dumped(value, -1);
  return text.find_first_of(",\"\n") == std::string::npos ? text : fmt::format("\"{}\"", replaced(text, '"', "\"\""));
}

// All records have the same fields.
std::string csv(const std::vector<Json>& records) {
  std::string text;
  for (const Json& record : records) {
    Json fields;
    add_fields(record, "", fields);
    Row names;
    Row cells;
    for (const auto& [name, value] : fields.items()) {
      names.push_back(name);
      cells.push_back(csv_cell(value));
    }
    if (text.empty()) text = fmt::format("{}\n", fmt::join(names, ","));
    text += fmt::format("{}\n", fmt::join(cells, ","));
  }
  return text;
}

}  // namespace

std::string render(Format format, const Report& report) {
  if (format == Format::json) return dumped(report.json, 2) + '\n';
  return format == Format::csv ? csv(report.records) : for_people(report, format == Format::markdown);
}

}  // namespace seqplan
