#pragma once

#include "support/dtype.hpp"

namespace frit {

/// The fields of an 8-bit float. A code is the seven bits below the sign.
struct Fp8Format {
  static constexpr std::uint32_t sign = 0x80;

  int fraction_bits;
  int bias;
  std::uint32_t overflow;  ///< the code after the largest number's: infinity, or NaN without one
  std::uint32_t nan;       ///< the code that a conversion gives a NaN

  /// By how many bits the fraction of an f32 is longer.
  [[nodiscard]] constexpr int dropped_bits() const { return 23 - fraction_bits; }
  /// The difference of the biases, in the place of an f32's exponent.
  [[nodiscard]] constexpr std::uint32_t rebias() const { return (127U - bias) << 23; }
  /// The exponent of the smallest number, and so of the spacing of the subnormal ones.
  [[nodiscard]] constexpr int least_exponent() const { return 1 - bias - fraction_bits; }
};

constexpr Fp8Format fp8_format(DType dtype) {
  return dtype == f8_e4m3 ? Fp8Format{3, 7, 0x7f, 0x7f} : Fp8Format{2, 15, 0x7c, 0x7e};
}

float fp8_to_float(std::uint8_t bits, DType dtype);
/// Rounds to nearest, ties to even, and does not saturate.
std::uint8_t float_to_fp8(float value, DType dtype);

}  // namespace frit
