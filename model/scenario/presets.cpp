#include "model/scenario/presets.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <stdexcept>

namespace seqplan {
namespace {

constexpr std::string_view extension = ".toml";

std::vector<std::string> words_of(const Value& list) {
  std::vector<std::string> words;
  std::ranges::transform(std::get<List>(list.content), std::back_inserter(words), to_bare_text);
  return words;
}

// A list of { when = [...], say = "..." }.
std::vector<SoftwareRule> rules_of(const Value& list) {
  std::vector<SoftwareRule> rules;
  for (const Value& item : std::get<List>(list.content)) {
    SoftwareRule& rule = rules.emplace_back();
    for (const Entry& field : std::get<Entries>(item.content)) {
      if (field.key == "say") {
        rule.text = to_bare_text(field.value);
      } else {
        rule.when = words_of(field.value);
      }
    }
  }
  return rules;
}

}  // namespace

Entries parse_built_in(std::string_view path) {
  const auto files = built_in_files();
  const auto file = std::ranges::find(files, path, &BuiltInFile::path);
  if (file == files.end()) throw std::logic_error(fmt::format("{} is not built in", path));
  return parse_toml(file->text, fmt::format("presets/{}", path));
}

std::string_view plural_of(PresetKind kind) {
  constexpr std::array<std::string_view, 4> plurals{"models", "clusters", "gpus", "software"};
  return plurals.at(static_cast<std::size_t>(kind));
}

std::vector<std::string> preset_names(PresetKind kind) {
  const std::string folder = fmt::format("{}/", plural_of(kind));
  std::vector<std::string> names;
  for (const BuiltInFile& file : built_in_files()) {
    if (!file.path.starts_with(folder)) continue;
    names.emplace_back(file.path.substr(folder.size(), file.path.size() - folder.size() - extension.size()));
  }
  std::ranges::sort(names);
  return names;
}

Preset load_preset(PresetKind kind, std::string_view name) {
  Preset preset;
  for (Entry& entry : parse_built_in(fmt::format("{}/{}{}", plural_of(kind), name, extension))) {
    if (entry.key == "about") {
      preset.about = to_bare_text(entry.value);
    } else if (entry.key == "note") {
      preset.note = to_bare_text(entry.value);
    } else if (entry.key == "refuses") {
      preset.refusals = rules_of(entry.value);
    } else if (entry.key == "flags") {
      preset.flags = rules_of(entry.value);
    } else if (entry.key == "lacks") {
      preset.lacks = words_of(entry.value);
    } else if (entry.key == "made_for") {
      preset.made_for = words_of(entry.value);
    } else {
      preset.entries.push_back(std::move(entry));
    }
  }
  return preset;
}

}  // namespace seqplan
