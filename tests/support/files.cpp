#include "tests/support/files.hpp"

#include <cstdlib>
#include <fstream>
#include <iostream>

namespace seqplan::test {

std::filesystem::path source_path(std::string_view relative) {
  return std::filesystem::path(SEQPLAN_SOURCE_DIR) / relative;
}

std::optional<std::filesystem::path> shared_path(std::string_view relative) {
  std::filesystem::path path = source_path("../shared") / relative;
  if (std::filesystem::exists(path)) return path;
  std::cout << "SKIPPED: a test that needs ../shared/" << relative << '\n';
  return {};
}

ScratchFolder::ScratchFolder() {
  std::string name = std::filesystem::temp_directory_path() / "seqplan-test-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot make a scratch folder");
  folder_ = name;
}

ScratchFolder::~ScratchFolder() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}

std::string ScratchFolder::write(std::string_view name, std::string_view content) const {
  std::ofstream(path(name), std::ios::binary) << content;
  return path(name);
}

}  // namespace seqplan::test
