#include "model/scenario/readers.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <optional>

#include "model/base/text.hpp"
#include "model/workload/model_shape.hpp"

namespace seqplan::readers {
namespace {

[[noreturn]] void refuse(const Value& value, std::string_view expects) {
  throw BadValue(fmt::format("expected {}, not {}", expects, to_text(value)));
}

struct Measure {
  double number = 0;
  std::string unit;
};

// Datasheets put a no-break, thin or narrow no-break space before the unit.
std::string with_plain_spaces(std::string text) {
  for (const std::string_view space : {"\u00A0", "\u2009", "\u202F"}) {
    for (std::size_t at = text.find(space); at != std::string::npos; at = text.find(space, at))
      text.replace(at, space.size(), " ");
  }
  return text;
}

// A finite number, bare or in a string, and whatever follows it there.
std::optional<Measure> measure_of(const Value& value) {
  Measure measure;
  if (const auto* integer = value.as<Count>()) {
    measure.number = real(*integer);
  } else if (const auto* floating = value.as<double>()) {
    measure.number = *floating;
  } else if (const auto* typed = value.as<std::string>()) {
    std::string digits(trimmed(with_plain_spaces(*typed)));
    std::erase(digits, '_');
    const auto [rest, error] = std::from_chars(digits.data(), digits.data() + digits.size(), measure.number);
    if (error != std::errc()) return {};
    measure.unit = trimmed(std::string_view(digits).substr(rest - digits.data()));
  } else {
    return {};
  }
  return std::isfinite(measure.number) ? std::optional(measure) : std::nullopt;
}

using Units = std::vector<std::pair<std::string_view, double>>;

// The value in the base unit, if it has one of `units`, in any letter case.
std::optional<double> scaled(const Value& value, const Units& units) {
  const std::optional<Measure> measure = measure_of(value);
  if (!measure) return {};
  const auto unit = std::ranges::find(units, lower_case(measure->unit), &Units::value_type::first);
  return unit == units.end() ? std::nullopt : std::optional(measure->number * unit->second);
}

double in_range(const Value& value, std::optional<double> number, double least, double most, std::string_view expects) {
  if (!number || *number < least || *number > most) refuse(value, expects);
  return *number;
}

Count whole_in_range(const Value& value, const Units& units, Count least, Count most, std::string_view expects) {
  const double number = in_range(value, scaled(value, units), real(least), real(most), expects);
  if (number != std::floor(number)) refuse(value, expects);
  return static_cast<Count>(number);
}

template <class Q>
Q quantity_in_range(const Value& value, std::optional<double> number, Q least, Q most, std::string_view expects) {
  if (!number) refuse(value, expects);
  const auto bounds = fmt::format("{} to {}", to_text(least), to_text(most));
  return Q(static_cast<decltype(least.value())>(
      in_range(value, number, static_cast<double>(least.value()), static_cast<double>(most.value()), bounds)));
}

template <class T>
Reader<std::vector<T>> list_of(const Reader<T>& item, const std::string& expects) {
  return {expects, [=](const Value& value) {
            const auto* list = value.as<List>();
            if (list == nullptr || list->empty()) refuse(value, expects);
            std::vector<T> items;
            for (const Value& each : *list) {
              try {
                items.push_back(item.read(each));
              } catch (const BadValue& bad) {
                throw BadValue(fmt::format("item {}: {}", items.size() + 1, bad.what()));
              }
            }
            return items;
          }};
}

// Letter case carries the meaning here: GB/s is eight times Gb/s.
std::optional<double> bytes_per_second(const Value& value) {
  const std::optional<Measure> measure = measure_of(value);
  if (!measure || measure->unit.empty()) return {};
  const std::string unit = lower_case(measure->unit);
  const std::size_t power = std::string_view("kmgt").find(unit.front());
  if (power == std::string_view::npos) return {};
  const std::string rest = unit.substr(1);
  const double decimal = measure->number * std::pow(1e3, real(static_cast<Count>(power) + 1));
  if (rest == "ib/s" && measure->unit[2] == 'B') return measure->number * std::pow(1024, power + 1);
  if (rest == "bit/s" || rest == "bits/s") return decimal / 8;
  const bool per_second = rest == "b/s" || rest == "bps";
  if (per_second && measure->unit[1] == 'B' && measure->unit.substr(1) != "BPS") return decimal;
  if (per_second && measure->unit[1] == 'b' && (measure->unit != unit || rest == "bps")) return decimal / 8;
  if (!per_second && !rest.empty()) return {};
  const char prefix = std::string_view("kMGT")[power];
  throw BadValue(fmt::format(R"({0} could be bytes or bits; write "{1} {2}B/s" or "{1} {2}b/s")", to_text(value),
                             measure->number, prefix));
}

std::string as_name(std::string_view typed) {
  std::string name = lower_case(trimmed(typed));
  std::ranges::replace_if(name, [](char letter) { return letter == '_' || letter == ' '; }, '-');
  return name;
}

}  // namespace

Reader<bool> flag() {
  return {"true or false", [](const Value& value) {
            const std::string typed = lower_case(to_bare_text(value));
            if (typed != "true" && typed != "false") refuse(value, "true or false");
            return typed == "true";
          }};
}

Reader<std::string> text() {
  return {"text", [](const Value& value) {
            if (value.as<std::string>() == nullptr) refuse(value, "text in quotes");
            return *value.as<std::string>();
          }};
}

Reader<int> whole(int least, int most) {
  const std::string expects = fmt::format("a whole number from {} to {}", with_commas(least), with_commas(most));
  return {expects,
          [=](const Value& value) { return static_cast<int>(whole_in_range(value, {{"", 1}}, least, most, expects)); }};
}

Reader<double> number(double least, double most) {
  const std::string expects = fmt::format("a number from {} to {}", least, most);
  return {expects, [=](const Value& value) { return in_range(value, scaled(value, {{"", 1}}), least, most, expects); }};
}

Reader<Count> tokens(Count least) {
  const std::string expects =
      fmt::format(R"(a whole number of tokens from {} to {}M, such as 4096, "128k" or "1M")", least, most_tokens >> 20);
  return {"tokens", [=](const Value& value) {
            return whole_in_range(value, {{"", 1}, {"k", 0x1p10}, {"m", 0x1p20}}, least, most_tokens, expects);
          }};
}

Reader<double> many_tokens() {
  return {"tokens", [](const Value& value) {
            const Units units{{"", 1}, {"k", 0x1p10}, {"m", 0x1p20}, {"b", 1e9}, {"t", 1e12}};
            return in_range(value, scaled(value, units), 1, 1e18,
                            R"(a number of tokens, such as 1e9, "100B" or "15T")");
          }};
}

Reader<std::vector<Count>> lengths() { return list_of(tokens(1), R"(a list of lengths, such as [1000, "4k"])"); }

Reader<std::vector<int>> sides() { return list_of(whole(1, 1024), "a list of sides, such as [2, 4]"); }

Reader<BlockTable> block_table() {
  const Reader<BlockTable> rows = list_of(text(), R"(rows of 0 and 1, such as ["10", "11"])");
  return {rows.expects, [=](const Value& value) {
            constexpr std::size_t most_blocks = 4096;
            BlockTable table = rows.read(value);
            for (std::size_t row = 0; row < table.size(); ++row) {
              if (table[row].empty() || table[row].find_first_not_of("01") != std::string::npos) {
                throw BadValue(fmt::format("row {} is {}; a row holds only 0 and 1", row + 1, to_text({table[row]})));
              }
              if (table[row].size() != table.front().size()) {
                throw BadValue(fmt::format("row {} has {} blocks but row 1 has {}; all rows need the same length",
                                           row + 1, table[row].size(), table.front().size()));
              }
            }
            if (std::max(table.size(), table.front().size()) > most_blocks) {
              throw BadValue(fmt::format("a table has at most {0} rows of {0} blocks", most_blocks));
            }
            return table;
          }};
}

Reader<std::string> layer_pattern() {
  const std::string expects =
      fmt::format(R"(letters of {}, each with an optional count, such as "3LA")", layer_letters);
  return {expects, [=](const Value& value) {
            std::string letters;
            std::optional<Count> count;
            for (const char letter : text().read(value)) {
              const auto capital = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
              if (letter >= '0' && letter <= '9') {
                count = count.value_or(0) * 10 + (letter - '0');
              } else if (layer_letters.find(capital) != std::string_view::npos) {
                letters.append(std::exchange(count, {}).value_or(1), capital);
              } else if (letter != ' ') {
                refuse(value, expects);
              }
              if (std::ssize(letters) + count.value_or(0) > most_layers) {
                refuse(value, fmt::format("at most {} layers", with_commas(most_layers)));
              }
            }
            if (letters.empty() || count) refuse(value, expects);
            return letters;
          }};
}

Reader<std::pair<int, int>> resolution() {
  const std::string expects = R"(pixels, such as "1280x720", or "480p", "720p" or "1080p")";
  return {expects, [=](const Value& value) -> std::pair<int, int> {
            std::string typed = lower_case(trimmed(to_bare_text(value)));
            // As Wan's own table of sizes has them.
            if (typed == "480p") return {832, 480};
            if (typed == "720p") return {1280, 720};
            if (typed == "1080p") return {1920, 1080};
            for (const std::string_view times : {"*", "×"}) {
              if (const std::size_t at = typed.find(times); at != std::string::npos)
                typed.replace(at, times.size(), "x");
            }
            const std::vector<std::string> both = split(typed, 'x');
            try {
              if (both.size() == 2) return {whole(1, 1 << 16).read({both[0]}), whole(1, 1 << 16).read({both[1]})};
            } catch (const BadValue&) {
              refuse(value, expects);
            }
            refuse(value, expects);
          }};
}

Reader<Bytes> size(Count least) {
  return {"size", [=](const Value& value) {
            const Units units{{"b", 1},        {"kb", 1e3},     {"mb", 1e6},     {"gb", 1e9},    {"tb", 1e12},
                              {"kib", 0x1p10}, {"mib", 0x1p20}, {"gib", 0x1p30}, {"tib", 0x1p40}};
            return quantity_in_range(value, scaled(value, units), Bytes(least), Bytes(Count{1} << 56),
                                     R"(a size with its unit, such as "80 GiB")");
          }};
}

Reader<Bandwidth> bandwidth() {
  return {"bandwidth", [](const Value& value) {
            return quantity_in_range(value, bytes_per_second(value), Bandwidth(1e3), Bandwidth(1e18),
                                     R"(a bandwidth with its unit, such as "450 GB/s" (bytes) or "400 Gb/s" (bits))");
          }};
}

Reader<FlopRate> flop_rate() {
  return {"FLOP rate", [](const Value& value) {
            const Units units{{"gflop/s", 1e9}, {"tflop/s", 1e12}, {"pflop/s", 1e15},
                              {"gflops", 1e9},  {"tflops", 1e12},  {"pflops", 1e15}};
            return quantity_in_range(value, scaled(value, units), FlopRate(1e6), FlopRate(1e21),
                                     R"(a rate with its unit, such as "989 TFLOP/s")");
          }};
}

Reader<Seconds> duration() {
  return {"time", [](const Value& value) {
            const Units units{{"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6}, {"μs", 1e-6},
                              {"ms", 1e-3}, {"s", 1},     {"min", 60},  {"h", 3600}};
            const std::optional<double> time = scaled(value, {{"", 1}}) == 0.0 ? 0.0 : scaled(value, units);
            return quantity_in_range(value, time, Seconds(0), Seconds(3600), R"(a time with its unit, such as "5 us")");
          }};
}

Reader<double> power() {
  return {"power", [](const Value& value) {
            return in_range(value, scaled(value, {{"w", 1}, {"kw", 1e3}}), 0, 1e7,
                            R"(a power with its unit, such as "10.2 kW")");
          }};
}

Reader<std::string> word(std::vector<std::string> names) {
  return {
      listed(names), [names = std::move(names)](const Value& value) {
        const std::string name = as_name(to_bare_text(value));
        if (std::ranges::find(names, name) != names.end()) return std::string(name);
        const std::optional<std::string> guess = nearest(name, names);
        throw BadValue(fmt::format("there is no {}{} The choices are {}", to_text(value),
                                   guess ? fmt::format("; did you mean \"{}\"?", *guess) : ".", listed(names, "and")));
      }};
}

}  // namespace seqplan::readers
