#pragma once

#include <cstdint>
#include <string_view>

#include "support/dtype.hpp"

namespace frit::onnx {

/// ONNX's element types, by their numbers in the file format.
enum class Element : std::uint8_t {
  undefined,
  float32,
  uint8,
  int8,
  uint16,
  int16,
  int32,
  int64,
  string,
  boolean,
  float16,
  float64,
  uint32,
  uint64,
  complex64,
  complex128,
  bfloat16,
  float8_e4m3fn,
  float8_e4m3fnuz,
  float8_e5m2,
  float8_e5m2fnuz,
  uint4,
  int4,
  float4_e2m1,
  float8_e8m0,
  uint2,
  int2,
};

/// Refuses a number that names no type, or one that frit lacks.
Element element_numbered(std::int64_t number);
Element element_of(DType dtype);
int bits_of(Element element);

/// A narrow type has no DType. Each element takes a byte: an integer's value or a float's bits.
constexpr bool is_narrow(Element element) { return element >= Element::float8_e4m3fn; }
DType storage_type(Element element);

}  // namespace frit::onnx
