#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

namespace seqplan::test {

std::filesystem::path source_path(std::string_view relative);

// A path in the folder of public data beside the checkout. If it is absent, this says that the test is skipped.
std::optional<std::filesystem::path> shared_path(std::string_view relative);

// A new folder that is removed with its contents.
class ScratchFolder {
 public:
  ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;
  ScratchFolder(ScratchFolder&&) = delete;
  ScratchFolder& operator=(ScratchFolder&&) = delete;
  ~ScratchFolder();

  [[nodiscard]] std::string path(std::string_view name = "") const { return folder_ / name; }
  [[nodiscard]] std::string write(std::string_view name, std::string_view content) const;

 private:
  std::filesystem::path folder_;
};

}  // namespace seqplan::test
