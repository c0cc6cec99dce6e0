#include "model/workload/tiles.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "tests/support/matchers.hpp"
#include "tests/support/random.hpp"

namespace seqplan::test {
namespace {

Count pairs_of_one_head(const Settings& settings) {
  return scenario_with(Settings{"model.heads=1", "model.kv_heads=1"} + settings).attention().total_pairs();
}

// A few runs with any strides, and padding between them.
Tokens random_tokens(int positions) {
  Tokens tokens;
  for (int run = between(1, 3); run > 0; --run) {
    const int first = between(0, positions - 1);
    const int stride = one_in(2) ? 1 : between(2, 3);
    tokens.append(TokenRun{first, between(1, 1 + (positions - 1 - first) / stride), stride});
    if (one_in(4)) tokens.append(TokenRun::padding(between(1, 3)));
  }
  return tokens;
}

void expect_tiles_to_match(const Mask& mask, const Tokens& queries, const Tokens& keys, const std::string& flags) {
  const std::vector<Tile> tiles = lower(mask, queries, keys);
  const std::vector<Count> query_at = queries.positions();
  const std::vector<Count> key_at = keys.positions();
  Count allowed = 0;
  for (Count row = 0; row < queries.size(); ++row) {
    for (Count column = 0; column < keys.size(); ++column) {
      const auto covering = std::ranges::count_if(
          tiles, [&](const Tile& tile) { return tile.rows.contains(row) && tile.columns_of(row).contains(column); });
      const int wanted = mask.allows(query_at[row], key_at[column]) ? 1 : 0;
      if (covering != wanted) expect(false, fmt::format("({}, {}) is in {} tiles: {}", row, column, covering, flags));
      allowed += wanted;
    }
  }
  expect(count_pairs(tiles) == allowed, "the arithmetic differs from the enumeration: " + flags);
}

TEST_CASE("tiles hold each unmasked pair once, and no other") {
  CHECK(counterexample(400, [] {
          const int length = between(1, 40);
          const int text = one_in(3) ? between(1, 5) : 0;
          const Settings settings = random_mask(length) + Settings{fmt::format("workload.seq_len={}", length),
                                                                   fmt::format("workload.text_tokens={}", text)};
          const Tokens queries = random_tokens(length + text);
          expect_tiles_to_match(scenario_with(settings).attention().mask, queries, random_tokens(length + text),
                                as_flags(settings));
        }) == "");
}

TEST_CASE("each mask rule allows the pairs that its definition gives") {
  const std::vector<std::pair<Settings, int>> masks{
      {{}, 64 * 65 / 2},
      {{"mask.causal=false"}, 64 * 64},
      {{"mask.window=1"}, 64},
      {{"mask.window=4"}, 1 + 2 + 3 + 61 * 4},
      {{"mask.window=4", "mask.causal=false"}, 64 + 2 * (63 + 62 + 61)},
      {{"mask.documents=[10,54]"}, 10 * 11 / 2 + 54 * 55 / 2},
      {{"mask.document_length=30", "mask.causal=false"}, 30 * 30 + 30 * 30 + 4 * 4},
      {{"mask.documents=[10,54]", "mask.window=2"}, 19 + 107},
      {{R"(mask.blocks=["01","00"])", "mask.causal=false"}, 32 * 32},
      {{R"(mask.blocks=["01","00"])"}, 0},  // the one block is above the diagonal
      {{"workload.cached_tokens=100"}, 64 * 100 + 64 * 65 / 2},
      {{"workload.text_tokens=3"}, 64 * 65 / 2 + 2 * 64 * 3 + 3 * 3},
      // UltraAttn's tables have 56 and 46 full blocks; 3 full and 4 causal; 18 full and 8 causal.
      {{"mask.pattern=ultraattn-strided", "mask.causal=false"}, 56 * 4 * 4},
      {{"mask.pattern=ultraattn-global-local", "mask.causal=false"}, 46 * 4 * 4},
      {{"mask.pattern=ultraattn-star", "mask.causal=false"}, 3 * 16 * 16 + 4 * 16 * 17 / 2},
      {{"mask.pattern=ultraattn-streaming", "mask.causal=false"}, 18 * 8 * 8 + 8 * 8 * 9 / 2},
  };
  for (const auto& mask : masks) {
    INFO(as_flags(mask.first));
    CHECK(pairs_of_one_head(mask.first) == mask.second);
  }
}

TEST_CASE("a million tokens in ten thousand documents are one tile for each document") {
  const Mask mask = scenario_with({"workload.seq_len=1000000", "mask.document_length=100"}).attention().mask;
  const Tokens all{{0, 1'000'000}};
  const std::vector<Tile> tiles = lower(mask, all, all);
  CHECK(tiles.size() == 10'000);
  CHECK(count_pairs(tiles) == 10'000 * (100 * 101 / 2));

  // Every other token: a document has 50 even keys, and its i-th odd query sees i of them.
  const std::vector<Tile> striped = lower(mask, {{1, 500'000, 2}}, {{0, 500'000, 2}});
  CHECK(striped.size() == 10'000);
  CHECK(count_pairs(striped) == 10'000 * (50 * 51 / 2));
}

TEST_CASE("a zigzag shard meets another in one rectangle, trimmed to the half that is visible") {
  const Mask causal{.length = 16, .causal = true};
  const Tokens first{{0, 4}, {12, 4}};
  const Tokens second{{4, 8}};
  CHECK(lower(causal, first, second) == std::vector<Tile>{{{4, 8}, {0, 8}, {-7, 4}}});
  CHECK(lower(causal, second, first) == std::vector<Tile>{{{0, 8}, {0, 4}, {-7, 4}}});
  CHECK(lower(causal, first, first) == std::vector<Tile>{{{0, 8}, {0, 8}, {-7, 1}}});
}

TEST_CASE("a plain causal call aligns its last query with its last key") {
  CHECK(plain_tile(2, 5, true).pairs() == 4 + 5);
  CHECK(plain_tile(2, 5, true, 3).pairs() == 3 + 3);
  CHECK(plain_tile(2, 5, false).pairs() == 10);
}

}  // namespace
}  // namespace seqplan::test
