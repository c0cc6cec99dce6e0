#include "model/data/length_tally.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>
#include <tuple>

#include "model/base/error.hpp"
#include "model/base/text.hpp"
#include "model/base/text_limits.hpp"
#include "model/csv/numbers.hpp"

namespace seqplan {
namespace {

// In much of the world such a point groups thousands.
bool has_point_before_three(std::string_view cell) {
  return cell.size() > 4 && cell.size() < 8 && cell[cell.size() - 4] == '.' && is_ambiguous_number(cell);
}

std::string_view advice_on_cell(std::string_view cell, int line) {
  if (cell == "0" && line == 1) return "; if this line is the header that pandas writes, save with header=False";
  if (number_in_cell(cell) == 0) return "; leave empty documents out";
  if (cell.starts_with("..")) return "; this is a shortened printout, so save the values themselves";
  return "";
}

}  // namespace

std::optional<double> number_in_cell(std::string_view cell) {
  double value = 0;
  const auto [rest, error] = std::from_chars(cell.data(), cell.data() + cell.size(), value);
  const std::string_view unit = cell.substr(rest - cell.data());
  if (error == std::errc() && std::isfinite(value) && !has_point_before_three(cell)) {
    if (unit.empty()) return value;
    if (unit == "k" || unit == "K") return value * 1024;
    if (unit == "m" || unit == "M") return value * 1024 * 1024;
  }
  // A count has no fraction, so a mark before three digits groups thousands.
  if (is_ambiguous_number(cell)) return std::max(read_number(cell, '.'), read_number(cell, ','));
  return read_number(cell, '.');
}

void LengthTally::refuse(int line, std::string_view cause) const {
  throw InputError(fmt::format("{}:{}: {}", file_name_, line, cause));
}

Count LengthTally::whole(int line, std::string_view cell, std::string_view what, Count least, Count most) const {
  cell = trimmed(cell);
  if (cell.ends_with(".000") && has_point_before_three(cell)) {
    refuse(line, fmt::format(R"("{0}" could be {1} or {1}000; save whole numbers, without a point)", cell,
                             cell.substr(0, cell.size() - 4)));
  }
  const std::optional<double> number = number_in_cell(cell);
  if (number && *number >= real(least) && *number <= real(most) && *number == std::floor(*number))
    return static_cast<Count>(*number);
  std::string fault = "is not a number";
  if (number) fault = *number == 0 ? "is zero" : "is not a whole number";
  if (number && *number < 0) fault = "is negative";
  if (number > real(most)) fault = "is over " + with_commas(most);
  if (cell.empty()) refuse(line, fmt::format("the {} is missing", what));
  refuse(line, fmt::format(R"(the {} "{}" {}{})", what, excerpt(cell), fault, advice_on_cell(cell, line)));
}

void LengthTally::add_length(int line, std::string_view cell) {
  if (std::ssize(lengths_) == most_listed_lengths) {
    refuse(line, fmt::format("the file has over {} lengths, which is the most that seqplan reads; save each length "
                             "once, with its count, under the header length,count",
                             with_commas(most_listed_lengths)));
  }
  lengths_.push_back(whole(line, cell, "length", 1, longest_document));
}

void LengthTally::add_counted(int line, std::string_view lengths, std::string_view count) {
  const bool is_interval = lengths.size() > 2 && std::string_view("([").find(lengths.front()) != std::string::npos &&
                           std::string_view(")]").find(lengths.back()) != std::string::npos;
  const std::size_t middle = lengths.find(is_interval ? ',' : '-', 1);
  if (middle == std::string_view::npos || number_in_cell(lengths)) {
    const Count length = whole(line, lengths, "length", number_in_cell(count) == 0 ? 0 : 1, longest_document);
    add_row(line, length, length, count);
  } else if (!is_interval) {
    add_bin(line, lengths.substr(0, middle), lengths.substr(middle + 1), count);
  } else {
    const Count low = whole(line, lengths.substr(1, middle - 1), "bound", 0, longest_document);
    const Count high =
        whole(line, lengths.substr(middle + 1, lengths.size() - middle - 2), "bound", 1, longest_document);
    add_row(line, lengths.front() == '(' ? low + 1 : low, lengths.back() == ')' ? high - 1 : high, count);
  }
}

void LengthTally::add_bin(int line, std::string_view least, std::string_view most, std::string_view count) {
  const Count low = whole(line, least, "lower bound", 0, longest_document);
  add_row(line, low, whole(line, most, "upper bound", 1, longest_document), count);
}

void LengthTally::add_row(int line, Count least, Count most, std::string_view count) {
  const Count documents = whole(line, count, "count", 0, most_dataset_documents);
  if (documents == 0) return;
  if (std::max<Count>(least, 1) > most) refuse(line, fmt::format("the bin from {} to {} holds no length", least, most));
  documents_ += documents;
  refuse_if_over(documents_, most_dataset_documents, "documents", file_name_);
  refuse_if_over(std::ssize(rows_) + 1, most_histogram_rows, "bins", file_name_);
  rows_.push_back({{std::max<Count>(least, 1), most, documents}, line});
}

bool LengthTally::lengths_ascend() const {
  return lengths_.size() > 1 && std::ranges::adjacent_find(lengths_, std::greater_equal()) == lengths_.end();
}

LengthDistribution LengthTally::finish() && {
  if (!lengths_.empty()) return LengthDistribution::of(std::move(lengths_));
  if (rows_.empty()) refuse(1, "the file holds no lengths; give the tokens of one document on each line");
  std::ranges::sort(rows_, {}, [](const Row& row) { return std::tuple(row.bin.least, row.bin.most, row.line); });
  std::vector<LengthDistribution::Bin> bins;
  const Row* before = nullptr;
  for (const Row& row : rows_) {
    const auto [least, most, count] = row.bin;
    const Count taken = before == nullptr ? 0 : before->bin.most;
    if (before != nullptr && least == before->bin.least && most == taken) {
      bins.back().count += count;
    } else if (least >= taken && most > taken) {
      // Two bins may share an edge, as numpy.histogram's do.
      bins.push_back({std::max(least, taken + 1), most, count});
    } else {
      refuse(row.line, fmt::format("the bin from {} to {} overlaps that of line {}", least, most, before->line));
    }
    before = &row;
  }
  return LengthDistribution(std::move(bins));
}

}  // namespace seqplan
