#pragma once

#include "adreno/ir3/instruction.hpp"
#include "common/half.hpp"

/// The chip takes subnormal floats of both sizes for zero, as operands and as results.
namespace simulator::adreno::ir3 {

inline u32 flushed(u32 bits) { return (bits & 0x7f800000) == 0 ? bits & 0x80000000 : bits; }
inline float real(u32 bits) { return std::bit_cast<float>(flushed(bits)); }
inline u32 bits_of(float value) { return flushed(std::bit_cast<u32>(value)); }

inline u32 flushed_half(u32 bits) { return bits & ((bits & 0x7c00) == 0 ? 0x8000 : 0xffff); }
inline u32 widened(u32 half) { return std::bit_cast<u32>(from_half(flushed_half(half))); }

inline u32 round_to_f32(double value, Rounding rounding) {
  const auto nearest = static_cast<float>(value);
  const bool is_past = rounding == Rounding::zero && std::abs(nearest) > std::abs(value);
  return flushed(std::bit_cast<u32>(nearest) - (is_past ? 1 : 0));
}

inline u32 round_to_f16(double value, Rounding rounding) {
  const u16 nearest = to_half(value);
  const bool is_past = rounding == Rounding::zero && std::abs(from_half(nearest)) > std::abs(value);
  return flushed_half(nearest - (is_past ? 1 : 0));
}

}  // namespace simulator::adreno::ir3
