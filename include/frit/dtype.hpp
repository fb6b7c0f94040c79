#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

namespace frit {

/// The type of a tensor's elements. The numbers are stored in files and never change.
enum class DType : std::uint8_t {
  boolean,
  i8,
  i16,
  i32,
  i64,
  u8,
  u16,
  u32,
  u64,
  f16,
  bf16,
  f32,
  f64,
  f8_e4m3,  ///< 4 bits of exponent and 3 of fraction, up to 448, with NaN but no infinity
  f8_e5m2   ///< 5 bits of exponent and 2 of fraction, up to 57344
};

using enum DType;

/// Bytes per element.
std::size_t size_of(DType dtype);

/// "bool", "i8", ... "f64", "f8_e4m3", "f8_e5m2".
std::string_view name_of(DType dtype);

}  // namespace frit
