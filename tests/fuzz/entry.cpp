// libFuzzer's way in. SEQPLAN_FUZZ_TARGET names the target.
#include <cstdlib>

#include "model/base/error.hpp"
#include "targets.hpp"

// NOLINTNEXTLINE(readability-identifier-naming, misc-use-internal-linkage): libFuzzer looks for this name.
extern "C" int LLVMFuzzerTestOneInput(const char* data, std::size_t size) {
  static const char* const name = std::getenv("SEQPLAN_FUZZ_TARGET");
  static const seqplan::test::FuzzTarget target = seqplan::test::fuzz_targets().at(name != nullptr ? name : "");
  try {
    target({data, size});
    return 0;
  } catch (const seqplan::InputError&) {
    return 0;
  }
}
