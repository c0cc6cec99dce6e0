// A command's answer, in a form that each output format can be made from.
#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "cli/report/chart.hpp"
#include "cli/report/format.hpp"

namespace seqplan {

using Json = nlohmann::ordered_json;

// The `format` field of every JSON result.
constexpr int result_format = 1;

struct Table {
  std::vector<std::string> header;  // may be empty
  std::vector<std::vector<std::string>> rows;
  std::set<std::size_t> right_aligned;
  std::string title;  // for a page
};

// A figure at the top of a page.
struct Headline {
  std::string name;
  std::string value;
  std::string detail;
};

struct Report {
  // For programs. A record is a row of CSV, with dotted names for its nested fields.
  Json json;
  std::vector<Json> records;

  // For people, as text or Markdown.
  std::string title;
  std::vector<Table> tables;
  std::string picture;  // lines for a terminal
  std::vector<std::string> closing;
  std::vector<std::string> notes;
  std::string answer;  // the last line in a terminal, and the first on a page

  // For a page, beside all that is for people. They are filled in only when one is asked for.
  std::vector<Headline> headlines;
  std::vector<Chart> charts;
  std::vector<Table> assumptions;
};

std::string render(Format format, const Report& report, Terminal terminal = {});

}  // namespace seqplan
