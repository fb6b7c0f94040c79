#include "support/dtype.hpp"

#include <array>
#include <bit>

namespace frit {

std::size_t size_of(DType dtype) {
  static constexpr std::array<std::uint8_t, 15> sizes{1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 4, 8, 1, 1};
  return sizes.at(static_cast<std::size_t>(dtype));
}

std::string_view name_of(DType dtype) {
  static constexpr std::array<std::string_view, 15> names{
      "bool", "i8",  "i16",  "i32", "i64", "u8",      "u16",    "u32",
      "u64",  "f16", "bf16", "f32", "f64", "f8_e4m3", "f8_e5m2"};
  return names.at(static_cast<std::size_t>(dtype));
}

DType signed_type(std::size_t bytes) {
  return static_cast<DType>(static_cast<int>(i8) + std::countr_zero(bytes));
}

DType unsigned_type(std::size_t bytes) {
  return static_cast<DType>(static_cast<int>(u8) + std::countr_zero(bytes));
}

namespace {
constexpr std::uint32_t float_infinity = 0x7f800000;
constexpr std::uint32_t float_magnitude = 0x7fffffff;
constexpr std::uint32_t f16_infinity = 0x7c00;
constexpr std::uint32_t f16_quiet_nan = 0x7e00;
constexpr std::uint32_t f16_smallest_normal = 0x0400;
constexpr int f16_dropped_bits = 13;
constexpr std::uint32_t f16_rebias = (127U - 15U) << 23;
}  // namespace

float f16_to_float(std::uint16_t bits) {
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t magnitude = bits & 0x7fffU;
  std::uint32_t result = (magnitude << f16_dropped_bits) + f16_rebias;
  if (magnitude >= f16_infinity) result |= float_infinity;
  if (magnitude < f16_smallest_normal) {
    result = std::bit_cast<std::uint32_t>(static_cast<float>(magnitude) * 0x1p-24F);
  }
  return std::bit_cast<float>(result | sign);
}

float bf16_to_float(std::uint16_t bits) { return std::bit_cast<float>(std::uint32_t{bits} << 16); }

std::uint16_t float_to_f16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  const std::uint32_t sign = (bits >> 16) & 0x8000U;
  const auto magnitude = std::bit_cast<float>(bits & float_magnitude);
  std::uint32_t result = 0;
  if ((bits & float_magnitude) > float_infinity) {
    result = f16_quiet_nan;
  } else if (magnitude >= 0x1p16F) {
    result = f16_infinity;
  } else if (magnitude < 0x1p-14F) {
    // Floats near one half are spaced like f16 subnormals, so the addition does the rounding.
    result = std::bit_cast<std::uint32_t>(magnitude + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
  } else {
    const std::uint32_t odd = (bits >> f16_dropped_bits) & 1U;
    result = ((bits & float_magnitude) - f16_rebias + 0xfffU + odd) >> f16_dropped_bits;
  }
  return static_cast<std::uint16_t>(sign | result);
}

std::uint16_t float_to_bf16(float value) {
  const auto bits = std::bit_cast<std::uint32_t>(value);
  if ((bits & float_magnitude) > float_infinity)
    return static_cast<std::uint16_t>((bits >> 16) | 0x40U);
  return static_cast<std::uint16_t>((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

}  // namespace frit
