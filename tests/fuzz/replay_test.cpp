// The fuzzer's seeds, and a small input for each kind of fault that a reader has had.
#include <fstream>
#include <sstream>

#include "targets.hpp"
#include "tests/support/files.hpp"
#include "tests/support/matchers.hpp"
#include "tests/support/scenarios.hpp"

namespace seqplan::test {
namespace {

TEST_CASE("each reader refuses the inputs whose names start with bad, and accepts the others") {
  for (const auto& target : fuzz_targets()) {
    for (const auto& file : std::filesystem::directory_iterator(source_path("tests/fuzz/inputs") / target.first)) {
      std::ostringstream bytes;
      bytes << std::ifstream(file.path(), std::ios::binary).rdbuf();
      const std::string outcome = refusal_by([&] { target.second(bytes.view()); });
      INFO(file.path().string(), ": ", outcome);
      CHECK((outcome != "accepted") == file.path().filename().string().starts_with("bad"));
    }
  }
}

}  // namespace
}  // namespace seqplan::test
