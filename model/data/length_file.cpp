#include "model/data/length_file.hpp"

#include <algorithm>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string_view>
#include <system_error>
#include <tuple>
#include <type_traits>
#include <utility>

#include "model/base/files.hpp"
#include "model/base/text.hpp"
#include "model/data/length_table.hpp"
#include "model/data/length_tally.hpp"

namespace seqplan {
namespace {

constexpr std::string_view blanks = " \t\r\n";

int line_at(std::string_view text, std::size_t place) {
  return 1 + static_cast<int>(std::ranges::count(text.substr(0, place), '\n'));
}

// Returns where the text starts, after blank lines and remarks.
std::size_t start_of_content(std::string_view text) {
  std::size_t start = text.find_first_not_of(blanks);
  while (start < text.size() && text[start] == '#')
    start = text.find_first_not_of(blanks, text.find_first_of("\r\n", start));
  return std::min(start, text.size());
}

// Python prints a list of NumPy's numbers as [np.int64(5), ...], and a JSON list may hold strings.
std::string_view bare_item(std::string_view item) {
  if (item.starts_with("np.") && item.ends_with(')')) {
    item.remove_suffix(1);
    return item.substr(item.find('(') + 1);
  }
  const bool is_quoted =
      item.size() > 1 && item.front() == item.back() && (item.front() == '"' || item.front() == '\'');
  return is_quoted ? item.substr(1, item.size() - 2) : item;
}

void tally_items(std::string_view items, int line, LengthTally& tally) {
  const auto separates = [](char letter) {
    return letter == ',' || letter == ';' || blanks.find(letter) < blanks.size();
  };
  for (std::size_t at = 0; at < items.size();) {
    if (items[at] == '#') {
      at = items.find('\n', at);
    } else if (separates(items[at])) {
      line += items[at++] == '\n' ? 1 : 0;
    } else {
      const std::size_t end = std::find_if(items.begin() + at, items.end(), separates) - items.begin();
      tally.add_length(line, bare_item(items.substr(at, end - at)));
      at = end;
    }
  }
}

// Such as [1, 2], array([1, 2]), lengths = [1, 2] or {"lengths": [1, 2]}.
void tally_list(std::string_view text, std::size_t open, LengthTally& tally) {
  const std::size_t close = text.find(']', open);
  if (close == std::string_view::npos)
    tally.refuse(line_at(text, open), "the list never closes, so the file may be cut short");
  if (const std::size_t other = text.find('[', open + 1); other != std::string_view::npos)
    tally.refuse(line_at(text, other), "there is a second list; give one list, with the length of each document");
  tally_items(text.substr(open + 1, close - open - 1), line_at(text, open), tally);
  const std::size_t rest = text.find_first_not_of(" \t\r\n)};", close + 1);
  if (rest != std::string_view::npos && text[rest] != '#' && !text.substr(rest).starts_with(", dtype="))
    tally.refuse(line_at(text, rest), "more follows the list; give one list, with the length of each document");
}

// What comes before a list's bracket is no part of a table's header, such as "length [tokens]".
bool leads_to_list(std::string_view before) {
  before = trimmed(before);
  return before.empty() || before.ends_with('(') || before.ends_with('=') ||
         (before.starts_with('{') && before.ends_with(':'));
}

void tally_text(std::string_view text, const std::string& column, LengthTally& tally) {
  if (const std::size_t nul = text.find('\0'); nul != std::string_view::npos) {
    tally.refuse(
        line_at(text, nul),
        R"(this is not a text file; save the lengths as text, such as with numpy.savetxt(path, lengths, "%d"))");
  }
  const std::size_t start = start_of_content(text);
  const std::string_view content = trimmed(text.substr(start));
  const std::size_t open = content.find('[');
  const bool is_list = open != std::string_view::npos && leads_to_list(content.substr(0, open));
  const bool is_one_line = content.find_first_not_of("0123456789.eE+-kK,; \t") == std::string_view::npos;
  if (is_list && !column.empty()) tally.refuse(line_at(text, start), "a list has no columns; leave data.column out");
  if (is_list) {
    tally_list(text, start + open, tally);
  } else if (const std::size_t brace = content.find('{');
             brace != std::string_view::npos && leads_to_list(content.substr(0, brace))) {
    tally.refuse(line_at(text, start),
                 "this dictionary has no list of lengths; save such a list, a length on each line, or "
                 "counts under the header length,count");
  } else if (is_one_line && column.empty()) {
    tally_items(content, line_at(text, start), tally);
  } else {
    tally_table(text, column, tally);
  }
}

}  // namespace

LengthDistribution parse_lengths(std::string text, const std::string& file_name, const std::string& column) {
  LengthTally tally(file_name);
  tally_text(text, column, tally);
  std::string().swap(text);  // the bins may need its memory
  return std::move(tally).finish();
}

std::shared_ptr<const LengthDistribution> read_lengths(const std::filesystem::path& path, const std::string& column) {
  namespace fs = std::filesystem;
  const auto parse = [&] {
    return std::make_shared<const LengthDistribution>(
        parse_lengths(read_text_file(path, largest_length_file_mib), path.string(), column));
  };
  // A small file is quick to parse, and could be written twice within one tick of its clock.
  constexpr std::uintmax_t least_kept = 1 << 16;
  constexpr std::size_t most_kept = 4;
  std::error_code error;
  const std::uintmax_t size = fs::file_size(path, error);
  if (error || size < least_kept) return parse();

  const std::tuple version{fs::canonical(path, error), size, fs::last_write_time(path, error), column};
  using Kept = std::pair<std::remove_const_t<decltype(version)>, std::shared_ptr<const LengthDistribution>>;
  static std::mutex mutex;
  static std::deque<Kept> kept;
  const std::scoped_lock lock(mutex);
  if (const auto found = std::ranges::find(kept, version, &Kept::first); found != kept.end()) return found->second;
  if (kept.size() == most_kept) kept.pop_front();
  return kept.emplace_back(version, parse()).second;
}

}  // namespace seqplan
