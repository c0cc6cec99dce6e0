// Which keys a query sees. Positions run through the cached tokens, the new tokens and then the text tokens.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "model/workload/tokens.hpp"

namespace seqplan {

// The sequence cut into equal blocks: a row of '0' and '1' for each block of queries.
using BlockTable = std::vector<std::string>;

// A pair counts when every rule allows it. Text tokens are outside the rules: they see, and are seen by, every token.
struct Mask {
  Count length = 0;  // cached and new tokens
  Count text_tokens = 0;
  bool causal = false;
  std::optional<Count> window;       // the query and window - 1 keys on either side
  std::vector<Count> document_ends;  // ascending, the last at `length`; empty for one document
  std::vector<BlockTable> tables;

  [[nodiscard]] Count positions() const { return length + text_tokens; }

  // The definition, pair by pair. False for padding.
  [[nodiscard]] bool allows(Count query, Count key) const;

  // Whether a rule other than `causal` applies.
  [[nodiscard]] bool is_sparse() const {
    return (window && *window < length) || document_ends.size() > 1 || !tables.empty();
  }
};

// Position p lies in block p * blocks / length.
constexpr Count block_of(Count position, Count blocks, Count length) { return position * blocks / length; }
constexpr Count block_start(Count block, Count blocks, Count length) { return ceil_div(block * length, blocks); }

// The sparse masks of UltraAttn (Yang et al., SC'25).
struct MaskPattern {
  std::string_view name;
  BlockTable table;
  bool causal = false;  // its diagonal blocks are triangles
};

const std::vector<MaskPattern>& mask_patterns();

}  // namespace seqplan
