// A small training job, and a dataset for it.
#pragma once

#include <fmt/format.h>

#include <string>

#include "tests/support/scenarios.hpp"

namespace seqplan::test {

// Llama 8B's shape, with fewer layers.
inline Settings packed_job(const Settings& more) {
  return llama_64k() +
         Settings{"model.layers=4",         "model.hidden=4096", "model.ffn=14336",        "model.vocab=32000",
                  "workload.kind=training", "workload.batch=8",  "software.preset=seqplan"} +
         more;
}

// One document in 21 fills a pack.
inline std::string long_tail() {
  std::string lengths = "data.lengths=[65536";
  for (int index = 1; index <= 20; ++index) lengths += fmt::format(", {}", 397 * index);
  return lengths + "]";
}

}  // namespace seqplan::test
