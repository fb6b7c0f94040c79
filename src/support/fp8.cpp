#include "support/fp8.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace frit {

float fp8_to_float(std::uint8_t bits, DType dtype) {
  const Fp8Format format = fp8_format(dtype);
  const std::uint32_t code = bits & ~Fp8Format::sign;
  auto size = std::bit_cast<float>((code << format.dropped_bits()) + format.rebias());
  if (code >> format.fraction_bits == 0)
    size = std::ldexp(static_cast<float>(code), format.least_exponent());
  if (code >= format.overflow) size = std::numeric_limits<float>::quiet_NaN();
  if (code == format.overflow && code != format.nan) size = std::numeric_limits<float>::infinity();
  return (bits & Fp8Format::sign) != 0 ? -size : size;
}

std::uint8_t float_to_fp8(float value, DType dtype) {
  const Fp8Format format = fp8_format(dtype);
  const float size = std::abs(value);
  std::uint32_t code = format.nan;
  if (size < std::ldexp(1.0F, 1 - format.bias)) {
    code = static_cast<std::uint32_t>(std::nearbyint(std::ldexp(size, -format.least_exponent())));
  } else if (!std::isnan(size)) {
    const int dropped = format.dropped_bits();
    const std::uint32_t rebiased = std::bit_cast<std::uint32_t>(size) - format.rebias();
    const std::uint32_t below_half = (1U << (dropped - 1)) - 1, odd = rebiased >> dropped & 1U;
    code = std::min((rebiased + below_half + odd) >> dropped, format.overflow);
  }
  return static_cast<std::uint8_t>(std::signbit(value) ? code | Fp8Format::sign : code);
}

}  // namespace frit
