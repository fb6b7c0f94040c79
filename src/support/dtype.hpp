#pragma once

#include <cstdint>
#include <frit/dtype.hpp>

namespace frit {

constexpr bool is_float(DType dtype) { return dtype >= f16; }
constexpr bool is_half(DType dtype) { return dtype == f16 || dtype == bf16; }
constexpr bool is_fp8(DType dtype) { return dtype == f8_e4m3 || dtype == f8_e5m2; }
constexpr bool is_narrow_float(DType dtype) { return is_half(dtype) || is_fp8(dtype); }
constexpr bool is_byte(DType dtype) { return dtype == i8 || dtype == u8; }
constexpr bool is_signed(DType dtype) { return dtype >= i8 && dtype <= i64; }
constexpr bool is_unsigned(DType dtype) { return dtype >= u8 && dtype <= u64; }
constexpr bool is_integer(DType dtype) { return is_signed(dtype) || is_unsigned(dtype); }

/// The type in which arithmetic on `dtype` is done: the narrow floats are only storage formats.
constexpr DType compute_type(DType dtype) { return is_narrow_float(dtype) ? f32 : dtype; }

DType signed_type(std::size_t bytes);
DType unsigned_type(std::size_t bytes);

/// Conversions to the 16-bit formats round to nearest, ties to even.
float f16_to_float(std::uint16_t bits);
float bf16_to_float(std::uint16_t bits);
std::uint16_t float_to_f16(float value);
std::uint16_t float_to_bf16(float value);

}  // namespace frit
