#pragma once

#include <bit>
#include <cmath>

#include "common/report.hpp"

namespace simulator {

inline float from_half(u16 bits) {
  const u32 sign = u32{bits & 0x8000U} << 16;
  const u32 shifted = u32{bits & 0x7fffU} << 13;
  const u32 finite = std::bit_cast<u32>(std::bit_cast<float>(shifted) * 0x1p112F);
  return std::bit_cast<float>(sign | ((bits & 0x7c00) == 0x7c00 ? shifted | 0x7f800000 : finite));
}

/// Rounds once, to nearest even.
inline u16 to_half(double value) {
  const u16 sign = std::signbit(value) ? 0x8000 : 0;
  const double size = std::abs(value);
  if (std::isnan(value)) return sign | 0x7e00;
  if (size >= 65520) return sign | 0x7c00;
  const int exponent = std::max(static_cast<int>(std::bit_cast<u64>(size) >> 52) - 1023, -14);
  const double units = size * std::bit_cast<double>(static_cast<u64>(1023 + 10 - exponent) << 52);
  return sign | (((exponent + 14) << 10) + static_cast<int>(std::nearbyint(units)));
}

}  // namespace simulator
