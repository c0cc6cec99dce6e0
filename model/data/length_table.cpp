#include "model/data/length_table.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <initializer_list>
#include <optional>
#include <utility>
#include <vector>

#include "model/base/text.hpp"
#include "model/base/text_limits.hpp"
#include "model/csv/records.hpp"

namespace seqplan {
namespace {

using Words = std::initializer_list<std::string_view>;
using Indices = std::vector<std::size_t>;

bool is_one_of(std::string_view name, Words words) { return std::ranges::find(words, name) != words.end(); }

bool has_word(const std::string& name, Words words) {
  return std::ranges::any_of(split(name, '_'), [&](const std::string& word) { return is_one_of(word, words); });
}

bool names_length(const std::string& name) {
  return name.ends_with("length") || name.ends_with("tokens") ||
         has_word(name, {"length", "lengths", "len", "lens", "seqlen", "seqlens", "token", "tokens", "toks"});
}

bool names_size(const std::string& name) {
  return names_length(name) || has_word(name, {"word", "words", "char", "chars", "byte", "bytes"});
}

// Shares are among these so that they are refused, and not passed over.
bool names_count(const std::string& name) {
  if (names_size(name) || has_word(name, {"id"})) return false;
  return is_one_of(name, {"n", "num", "number", "weight", "share", "fraction", "percent", "percentage", "pct",
                          "proportion", "probability", "prob"}) ||
         is_one_of(name.substr(name.rfind('_') + 1), {"counts", "freq", "frequency", "documents", "docs", "samples",
                                                      "examples", "sequences", "seqs", "rows", "occurrences"}) ||
         is_one_of(name, {"count", "cnt", "count_*", "count_star", "doc_count", "document_count", "sample_count",
                          "example_count", "sequence_count", "row_count"});
}

bool names_least(const std::string& name) {
  return has_word(name, {"min", "minimum", "from", "start", "lo", "low", "lower", "left"});
}
bool names_most(const std::string& name) {
  return has_word(name, {"max", "maximum", "to", "end", "hi", "high", "upper", "right"});
}
bool names_index(const std::string& name) {
  return name.empty() || has_word(name, {"id", "idx", "index", "row", "unnamed:"});
}

// A mistyped length on the first line must not pass for a header.
bool is_value(const std::string& cell) {
  return (!cell.empty() && std::isdigit(static_cast<unsigned char>(cell.front())) != 0) || number_in_cell(cell) ||
         is_one_of(lower_case(cell), {"nan", "inf", "-inf", "null", "none", "na", "n/a", "#n/a"});
}

// Markdown and SQL clients draw one under the header.
bool is_rule(const Cells& cells) {
  const auto is_drawn = [](const std::string& cell) { return cell.find_first_not_of("-:+= ") == std::string::npos; };
  return std::ranges::all_of(cells, is_drawn) && (cells.size() > 1 || cells.front().size() > 2);
}

struct TableForm {
  char delimiter = ',';
  int first_line = 1;  // after any title
};

// The rows that are neither blank nor remarks.
class TableRows {
 public:
  TableRows(std::string_view text, const TableForm& form) : records_(text, form.delimiter), form_(form) {}

  [[nodiscard]] int line() const { return records_.line(); }
  [[nodiscard]] bool has_bad_quote() const { return records_.has_bad_quote(); }
  [[nodiscard]] const Cells& last_remark() const { return remark_; }

  // Returns nothing at the end.
  std::optional<Cells> next() {
    while (!records_.at_end()) {
      Cells cells = records_.next();
      if (line() < form_.first_line) continue;
      if (form_.delimiter == ' ') std::erase(cells, "");
      if (!cells.empty() && (is_remark(cells.front()) || cells.front().starts_with("sep="))) {
        remark_ = std::move(cells);
        continue;
      }
      drop_closing_remark(cells);
      if (has_bad_quote() || !(std::ranges::all_of(cells, &std::string::empty) || is_rule(cells))) return cells;
    }
    return {};
  }

 private:
  void drop_closing_remark(Cells& cells) const {
    if (form_.delimiter == ' ') cells.erase(std::ranges::find(cells, "#"), cells.end());
    if (cells.empty() || cells.front().empty() || std::isdigit(static_cast<unsigned char>(cells.front()[0])) == 0)
      return;
    const std::size_t mark = cells.front().find('#');
    if (mark == std::string::npos || !number_in_cell(trimmed(cells.front().substr(0, mark)))) return;
    cells = {std::string(trimmed(cells.front().substr(0, mark)))};
  }

  Records records_;
  TableForm form_;
  Cells remark_;
};

// The header is the last row above the values that names a length or a count.
TableForm below_title(std::string_view text, char delimiter) {
  constexpr int most_title_lines = 100;
  const auto is_known = [](const std::string& cell) {
    return names_length(column_name(cell)) || names_count(column_name(cell));
  };
  TableForm form{delimiter};
  TableRows rows(text, form);
  for (auto cells = rows.next(); cells && rows.line() <= most_title_lines; cells = rows.next()) {
    if (std::ranges::any_of(*cells, is_value)) break;
    if (std::ranges::any_of(*cells, is_known)) form.first_line = rows.line();
  }
  return form;
}

TableForm form_of(std::string_view text) {
  for (const char delimiter : {'\t', ';', '|', ',', ' '}) {
    const TableForm form = below_title(text, delimiter);
    TableRows rows(text, form);
    const Cells first = rows.next().value_or(Cells{});
    const Cells second = rows.next().value_or(first);
    if (first.size() > 1 && second.size() == first.size()) return form;
  }
  return below_title(text, ',');
}

// A spreadsheet or the output of `wc` may end in such a row, which is no document.
bool is_summary(const Cells& cells, const TableForm& form) {
  if (cells.size() < 2) return false;
  if (form.delimiter == ' ' && cells.back() == "total") return true;
  const std::string& first = cells.front();
  return first.size() < 12 && !first.empty() && first.front() > '9' &&
         is_one_of(lower_case(first), {"total", "totals", "grand total", "sum", "mean", "average"});
}

// Where a table has what.
struct LengthColumns {
  std::size_t length = 0;  // or a bin's lower bound
  std::optional<std::size_t> most;
  std::optional<std::size_t> count;
};

// What the first rows show. It keeps a reference to the tally.
class TableTop {
 public:
  TableTop(std::string_view text, const TableForm& form, const LengthTally& tally) : tally_(tally) {
    TableRows rows(text, form);
    first_ = rows.next().value_or(Cells{});
    line_ = rows.line();
    // numpy.savetxt writes its header as a remark.
    Cells remark = rows.last_remark();
    std::erase(remark, "#");
    Cells second = rows.next().value_or(Cells{});
    // pandas leaves its index without a name, and numbers a column that has none.
    has_header_ = std::ranges::none_of(first_, is_value) || (first_.size() > 1 && first_.front().empty());
    if (has_header_) {
      header_ = std::exchange(first_, std::move(second));
    } else if (remark.size() == first_.size() && std::ranges::none_of(remark, is_value)) {
      header_ = std::move(remark);
    } else {
      header_.resize(first_.size());
      counts_rows_ = first_.size() > 1 && !second.empty() && first_.front() == "0" && second.front() == "1";
    }
    for (const std::string& cell : header_) names_.push_back(column_name(cell));
    first_.resize(header_.size());
  }

  [[nodiscard]] bool has_header() const { return has_header_; }
  [[nodiscard]] const Cells& header() const { return header_; }

  [[nodiscard]] LengthColumns columns(const std::string& wanted) const {
    const Indices least = named(names_least);
    const Indices most = named(names_most);
    const Indices counts = names_.size() > 1 ? named(names_count) : Indices{};
    const bool has_bins = least.size() == 1 && most.size() == 1 && least != most && counts.size() == 1;
    if (wanted.empty() && has_bins) return {least.front(), most.front(), counts.front()};
    LengthColumns columns{wanted.empty() ? likely_column(counts) : column_called(wanted)};
    for (const std::size_t count : counts) {
      if (count == columns.length) continue;
      if (columns.count) {
        tally_.refuse(line_, fmt::format("{} could each count the documents; keep one", list_of(counts)));
      }
      columns.count = count;
    }
    return columns;
  }

  // For lengths that only ascend, as groupby writes them. It puts the counts after them, under any name.
  void refuse_unnamed_count(std::size_t length) const {
    const Indices likely = where([&](std::size_t column) {
      return column > length && !names_size(names_[column]) && number_in_cell(first_[column]);
    });
    if (likely.empty()) return;
    tally_.refuse(line_, fmt::format("each length comes once, so {} could count its documents; name that column "
                                     R"("count", or give data.column if each row is one document)",
                                     list_of({likely.front()})));
  }

 private:
  template <class Predicate>
  [[nodiscard]] Indices where(Predicate holds) const {
    Indices found;
    for (std::size_t column = 0; column < names_.size(); ++column) {
      if (holds(column)) found.push_back(column);
    }
    return found;
  }

  [[nodiscard]] Indices named(bool (*is_such)(const std::string&)) const {
    return where([&](std::size_t column) { return is_such(names_[column]); });
  }

  [[nodiscard]] std::string list_of(const Indices& columns) const {
    constexpr std::size_t most_listed = 12;
    std::vector<std::string> names;
    for (const std::size_t column : columns) {
      if (names.size() == most_listed) return fmt::format("{} and more", fmt::join(names, ", "));
      names.push_back(names_[column].empty() ? fmt::format("column {}", column + 1)
                                             : fmt::format(R"("{}")", excerpt(header_[column])));
    }
    return listed(names, "and");
  }

  [[nodiscard]] std::size_t column_called(const std::string& wanted) const {
    const std::string name = column_name(wanted);
    Indices found = where([&](std::size_t column) { return names_[column] == name; });
    if (found.empty()) found = where([&](std::size_t column) { return std::to_string(column + 1) == name; });
    if (found.size() == 1) return found.front();
    tally_.refuse(line_, fmt::format(R"(data.column is "{}", but the table has {}{})", excerpt(wanted),
                                     list_of(where([](std::size_t) { return true; })),
                                     found.empty() ? "" : "; give the column's number"));
  }

  [[nodiscard]] std::size_t likely_column(const Indices& counts) const {
    if (names_.size() <= 1) return 0;
    const bool is_unnamed = std::ranges::all_of(names_, &std::string::empty);
    const auto has_numbers = [&](std::size_t column) {
      const bool is_index = is_unnamed ? column == 0 && counts_rows_ : names_index(names_[column]);
      return !is_index && number_in_cell(first_[column]) && std::ranges::count(counts, column) == 0;
    };
    Indices likely = named(names_length);
    if (likely.empty()) likely = where(has_numbers);
    // value_counts() has the lengths as its index.
    if (likely.empty() && names_.size() == 2 && counts == Indices{1})
      return names_[0].empty() || !names_index(names_[0]) ? 0 : 1;
    if (likely.size() == 1) return likely.front();
    if (likely.empty()) tally_.refuse(line_, "no column seems to hold lengths; name it with data.column");
    tally_.refuse(line_, fmt::format("{} could each hold the lengths; choose one with data.column{}", list_of(likely),
                                     is_unnamed ? ", or add a header such as length,count" : ""));
  }

  const LengthTally& tally_;
  int line_ = 0;
  bool has_header_ = false;
  bool counts_rows_ = false;  // a table without a header starts with an index
  Cells header_;
  Cells names_;
  Cells first_;  // of the rows of values
};

// pandas prints a Series with spaces between its index and its values, and says what it is on the last line.
bool tally_printed_series(std::string_view text, LengthTally& tally) {
  text = text.substr(0, text.find_last_not_of(" \t\r\n") + 1);
  const std::size_t last_line = text.find_last_of("\r\n") + 1;
  const std::string_view footer = text.substr(last_line);
  if (footer.find("dtype: ") == std::string_view::npos) return false;
  const bool counts = footer.starts_with("Name: count,") || footer.starts_with("Name: proportion,");
  TableRows rows(text.substr(0, last_line), {' '});
  for (bool is_first = true; std::optional<Cells> cells = rows.next(); is_first = false) {
    if (rows.has_bad_quote()) tally.refuse(rows.line(), complaint_of_quote());
    if (is_first && !is_value(cells->back())) continue;  // the index's name
    if (counts) {
      tally.add_counted(rows.line(), fmt::to_string(fmt::join(cells->begin(), cells->end() - 1, "")), cells->back());
    } else {
      tally.add_length(rows.line(), cells->back());
    }
  }
  return true;
}

}  // namespace

void tally_table(std::string_view text, const std::string& column, LengthTally& tally) {
  if (column.empty() && tally_printed_series(text, tally)) return;
  const TableForm form = form_of(text);
  const TableTop top(text, form, tally);
  const Cells& header = top.header();
  std::optional<LengthColumns> columns;
  TableRows rows(text, form);
  while (std::optional<Cells> row = rows.next()) {
    Cells& cells = *row;
    const int line = rows.line();
    if (rows.has_bad_quote()) tally.refuse(line, complaint_of_quote());
    if (std::ssize(cells) > most_cells_in_row)
      tally.refuse(line, fmt::format("the row has over {} cells", with_commas(most_cells_in_row)));
    // Files that were joined repeat their header.
    if (top.has_header() && cells == header) continue;
    if (is_summary(cells, form)) continue;
    if (!columns) columns = top.columns(column);
    while (cells.size() > header.size() && cells.back().empty()) cells.pop_back();
    if (cells.size() != header.size()) tally.refuse(line, complaint_of_row(cells.size(), header.size()));
    if (columns->most) {
      tally.add_bin(line, cells[columns->length], cells[*columns->most], cells[*columns->count]);
    } else if (columns->count) {
      tally.add_counted(line, cells[columns->length], cells[*columns->count]);
    } else {
      tally.add_length(line, cells[columns->length]);
    }
  }
  if (column.empty() && tally.lengths_ascend()) top.refuse_unnamed_count(columns->length);
}

}  // namespace seqplan
