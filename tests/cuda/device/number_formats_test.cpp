// On a GPU our conversions are NVIDIA's instructions, which its headers also implement for the host.
#include "backend/elements/number_formats.hpp"

#include <cuda_fp8.h>
#include <doctest/doctest.h>

namespace seqplan {
namespace {

TEST_CASE("the CPU rounds as a GPU does, at every exponent, on ties and beside them") {
  int differences = 0;
  for (std::uint32_t high = 0; high < 0x10000; ++high) {
    for (const std::uint32_t low : {0x0000, 0x0001, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001, 0xffff}) {
      const float value = float_bits::to_float(high << 16 | low);
      if (float_bits::is_nan(value)) continue;
      const bool same = to_bf16(value) == __nv_bfloat16_raw(__float2bfloat16_rn(value)).x &&
                        to_fp16(value) == __half_raw(__float2half_rn(value)).x &&
                        to_e4m3(value) == __nv_cvt_float_to_fp8(value, __NV_SATFINITE, __NV_E4M3) &&
                        from_fp16(to_fp16(value)) == __half2float(__float2half_rn(value)) &&
                        from_e4m3(to_e4m3(value)) == __half2float(__nv_cvt_fp8_to_halfraw(to_e4m3(value), __NV_E4M3));
      differences += same ? 0 : 1;
    }
  }
  CHECK(differences == 0);
}

}  // namespace
}  // namespace seqplan
