#include <doctest/doctest.h>

#include <array>
#include <cmath>
#include <limits>

#include "backend/elements/merge.hpp"
#include "backend/elements/vectors.hpp"

namespace seqplan {
namespace {

constexpr float inf = std::numeric_limits<float>::infinity();
constexpr float not_a_number = std::numeric_limits<float>::quiet_NaN();

TEST_CASE("bf16 rounds to nearest, and ties to even") {
  CHECK(to_bf16(1) == 0x3f80);
  CHECK(to_bf16(-2.5F) == 0xc020);
  CHECK(to_bf16(1 + 0x1p-8F) == 0x3f80);
  CHECK(to_bf16(1 + 0x1p-8F + 0x1p-23F) == 0x3f81);
  CHECK(to_bf16(1 + 3 * 0x1p-8F) == 0x3f82);
  CHECK(to_bf16(0x1p-133F) == 0x0001);
  CHECK(to_bf16(std::numeric_limits<float>::max()) == 0x7f80);
  CHECK(from_bf16(0xc020) == -2.5F);
  // Rounding would carry this NaN's payload into the sign.
  CHECK(std::isnan(from_bf16(to_bf16(float_bits::to_float(0x7fffffff)))));
}

TEST_CASE("fp16 has subnormals and overflows to infinity") {
  CHECK(to_fp16(1) == 0x3c00);
  CHECK(to_fp16(-0.0F) == 0x8000);
  CHECK(to_fp16(1 + 0x1p-11F) == 0x3c00);
  CHECK(to_fp16(1 + 3 * 0x1p-11F) == 0x3c02);
  CHECK(to_fp16(65519) == 0x7bff);
  CHECK(to_fp16(65520) == 0x7c00);
  CHECK(to_fp16(-inf) == 0xfc00);
  CHECK(to_fp16(0x1p-24F) == 0x0001);
  CHECK(to_fp16(0x1p-25F) == 0x0000);
  CHECK(to_fp16(0x1.000002p-25F) == 0x0001);
  CHECK(to_fp16(3 * 0x1p-25F) == 0x0002);
  CHECK(to_fp16(0x1p-14F - 0x1p-25F) == 0x0400);
  CHECK(from_fp16(0x7bff) == 65504);
  CHECK(from_fp16(0x83ff) == -1023 * 0x1p-24F);
  CHECK(from_fp16(0xfc00) == -inf);
  CHECK(std::isnan(from_fp16(to_fp16(not_a_number))));
}

TEST_CASE("E4M3 has subnormals and saturates at 448") {
  CHECK(to_e4m3(1) == 0x38);
  CHECK(to_e4m3(1.0625F) == 0x38);
  CHECK(to_e4m3(1.1875F) == 0x3a);
  CHECK(to_e4m3(448) == 0x7e);
  CHECK(to_e4m3(480) == 0x7e);
  CHECK(to_e4m3(-inf) == 0xfe);
  CHECK(to_e4m3(0x1p-9F) == 0x01);
  CHECK(to_e4m3(0x1p-10F) == 0x00);
  CHECK(to_e4m3(3 * 0x1p-10F) == 0x02);
  CHECK(to_e4m3(15 * 0x1p-10F) == 0x08);
  CHECK(from_e4m3(0x78) == 256);
  CHECK(from_e4m3(0x87) == -7 * 0x1p-9F);
  CHECK(std::isnan(from_e4m3(to_e4m3(not_a_number))));
}

TEST_CASE("every finite code survives a round trip") {
  int changed = 0;
  for (int code = 0; code <= 0xffff; ++code) {
    const auto wide = static_cast<std::uint16_t>(code);
    const auto narrow = static_cast<std::uint8_t>(code);
    if (std::isfinite(from_bf16(wide)) && to_bf16(from_bf16(wide)) != wide) ++changed;
    if (std::isfinite(from_fp16(wide)) && to_fp16(from_fp16(wide)) != wide) ++changed;
    if (std::isfinite(from_e4m3(narrow)) && to_e4m3(from_e4m3(narrow)) != narrow) ++changed;
  }
  CHECK(changed == 0);
}

TEST_CASE("an fp8 vector is its codes and then its scale") {
  std::array<std::byte, 7> stored{};
  std::array<float, 3> values{-896, 2, 2.2F};
  encode_vector(Dtype::fp8, values.data(), 3, stored.data());
  CHECK(stored[0] == std::byte{0xfe});
  CHECK(stored[1] == std::byte{0x38});
  CHECK(stored[2] == std::byte{0x39});
  CHECK(load_element<float>(&stored[3], 0) == 2);
  decode_vector(Dtype::fp8, stored.data(), 3, values.data());
  CHECK(values == std::array<float, 3>{-896, 2, 2.25F});

  values = {};
  encode_vector(Dtype::fp8, values.data(), 3, stored.data());
  decode_vector(Dtype::fp8, stored.data(), 3, values.data());
  CHECK(values == std::array<float, 3>{});
}

TEST_CASE("a merge weighs each side by its share of the exponentials") {
  const MergeWeights weights = merge_weights(std::log(3.0F), 0);
  CHECK(weights.lse == doctest::Approx(std::log(4.0)));
  CHECK(merged(weights, 4, 8) == doctest::Approx(5));
  CHECK(merge_weights(1000, 1000).running == 0.5F);
}

TEST_CASE("a side without keys drops out of a merge, even if it holds NaN") {
  CHECK(merged(merge_weights(2, -inf), 7, not_a_number) == 7);
  CHECK(merged(merge_weights(-inf, 2), not_a_number, 7) == 7);
  CHECK(merge_weights(-inf, 2).lse == 2);
  CHECK(merged(merge_weights(-inf, -inf), not_a_number, not_a_number) == 0);
  CHECK(merge_weights(-inf, -inf).lse == -inf);
}

TEST_CASE("a log-sum-exp that was never written spoils a merge") {
  CHECK(std::isnan(merged(merge_weights(0, not_a_number), 1, 1)));
  CHECK(std::isnan(merged(merge_weights(-inf, not_a_number), 1, 1)));
}

}  // namespace
}  // namespace seqplan
