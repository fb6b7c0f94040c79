#include "ir/arithmetic.hpp"

#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "support/error.hpp"
#include "support/fp8.hpp"

namespace frit::ir {
namespace {

using std::uint64_t;

Scalar real(double value) { return {.real = value}; }
Scalar integer(uint64_t bits) { return {.integer = static_cast<int64_t>(bits)}; }
int bits_of(DType dtype) { return 8 * static_cast<int>(size_of(dtype)); }

template <class Number>
bool compare(Op op, Number a, Number b) {
  if (op == Op::less) return a < b;
  if (op == Op::less_equal) return a <= b;
  return (a == b) == (op == Op::equal);
}

double compute_real(Op op, double a, double b) {
  switch (op) {
    case Op::negate: return -a;
    case Op::absolute: return std::fabs(a);
    case Op::sqrt: return std::sqrt(a);
    case Op::exp: return std::exp(a);
    case Op::expm1: return std::expm1(a);
    case Op::log: return std::log(a);
    case Op::log1p: return std::log1p(a);
    case Op::sin: return std::sin(a);
    case Op::cos: return std::cos(a);
    case Op::tanh: return std::tanh(a);
    case Op::erf: return std::erf(a);
    case Op::floor: return std::floor(a);
    case Op::ceil: return std::ceil(a);
    case Op::round: return std::nearbyint(a);
    case Op::trunc: return std::trunc(a);
    case Op::add: return a + b;
    case Op::subtract: return a - b;
    case Op::multiply: return a * b;
    case Op::divide: return a / b;
    case Op::fmod: return std::fmod(a, b);
    case Op::power: return std::pow(a, b);
    case Op::atan2: return std::atan2(a, b);
    case Op::minimum: return (a < b || std::isnan(a)) ? a : b;
    case Op::maximum: return (a > b || std::isnan(a)) ? a : b;
    default: fail("internal error: {} on floats", name_of(op));
  }
}

uint64_t compute_division(Op op, DType dtype, int64_t a, int64_t b) {
  const bool quotient = op == Op::divide || op == Op::floor_divide;
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  if (b == 0) return 0;
  if (!is_signed(dtype)) return quotient ? ua / ub : ua % ub;
  if (b == -1) return quotient ? -ua : 0;
  if (op == Op::floor_divide) return floor_div(a, b);
  if (op == Op::divide) return a / b;
  const int64_t rest = a % b;
  return (op == Op::remainder && rest != 0 && (rest < 0) != (b < 0)) ? rest + b : rest;
}

uint64_t compute_integer(Op op, DType dtype, int64_t a, int64_t b) {
  const auto ua = static_cast<uint64_t>(a);
  const auto ub = static_cast<uint64_t>(b);
  const bool a_less = dtype == u64 ? ua < ub : a < b;
  switch (op) {
    case Op::negate: return -ua;
    case Op::absolute: return is_signed(dtype) && a < 0 ? -ua : ua;
    case Op::bit_not: return dtype == boolean ? ua ^ 1U : ~ua;
    case Op::add: return ua + ub;
    case Op::subtract: return ua - ub;
    case Op::multiply: return ua * ub;
    case Op::divide:
    case Op::floor_divide:
    case Op::remainder:
    case Op::fmod: return compute_division(op, dtype, a, b);
    case Op::minimum: return a_less ? ua : ub;
    case Op::maximum: return a_less ? ub : ua;
    case Op::bit_and: return ua & ub;
    case Op::bit_or: return ua | ub;
    case Op::bit_xor: return ua ^ ub;
    case Op::shift_left: return ub < static_cast<uint64_t>(bits_of(dtype)) ? ua << ub : 0;
    case Op::shift_right:
      if (is_signed(dtype)) return a >> (ub < 63 ? ub : 63);
      return ub < 64 ? ua >> ub : 0;
    default: fail("internal error: {} on integers", name_of(op));
  }
}

Scalar saturate(double value, DType dtype) {
  if (std::isnan(value)) return {0};
  if (dtype == u64) {
    if (value >= 0x1p64) return {-1};
    return integer(value <= 0 ? 0 : static_cast<uint64_t>(value));
  }
  if (value <= static_cast<double>(lowest(dtype))) return {lowest(dtype)};
  if (value >= static_cast<double>(highest(dtype))) return {highest(dtype)};
  return {static_cast<int64_t>(value)};
}

/// Rounds to odd, so that rounding the result again to fewer bits gives what rounding once would.
float to_odd_float(double value) {
  const auto nearest = static_cast<float>(value);
  if (nearest == value || std::isnan(value)) return nearest;
  return std::bit_cast<float>(
      (std::bit_cast<std::uint32_t>(nearest) - (std::abs(nearest) > std::abs(value) ? 1U : 0U)) |
      1U);
}

template <class Element>
Element read_as(const std::byte* address) {
  Element element;
  std::memcpy(&element, address, sizeof(element));
  return element;
}

template <class Element>
void write_as(std::byte* address, Element element) {
  std::memcpy(address, &element, sizeof(element));
}

}  // namespace

int64_t lowest(DType dtype) { return is_signed(dtype) || dtype == u64 ? -highest(dtype) - 1 : 0; }

int64_t highest(DType dtype) {
  if (dtype == boolean) return 1;
  const int magnitude = bits_of(dtype) - (is_signed(dtype) || dtype == u64 ? 1 : 0);
  return static_cast<int64_t>((uint64_t{1} << magnitude) - 1);
}

Scalar normalize(Scalar scalar, DType dtype) {
  switch (dtype) {
    case boolean: return {scalar.integer != 0 ? 1 : 0};
    case i8: return {static_cast<std::int8_t>(scalar.integer)};
    case i16: return {static_cast<std::int16_t>(scalar.integer)};
    case i32: return {static_cast<std::int32_t>(scalar.integer)};
    case u8: return {static_cast<std::uint8_t>(scalar.integer)};
    case u16: return {static_cast<std::uint16_t>(scalar.integer)};
    case u32: return {static_cast<std::uint32_t>(scalar.integer)};
    case f16: return real(f16_to_float(float_to_f16(to_odd_float(scalar.real))));
    case bf16: return real(bf16_to_float(float_to_bf16(to_odd_float(scalar.real))));
    case f32: return real(static_cast<float>(scalar.real));
    case f8_e4m3:
    case f8_e5m2: return real(fp8_to_float(float_to_fp8(to_odd_float(scalar.real), dtype), dtype));
    default: return scalar;
  }
}

Scalar convert(Scalar scalar, DType from, DType to) {
  if (is_float(from) == is_float(to)) return normalize(scalar, to);
  if (to == boolean) return {scalar.real != 0 ? 1 : 0};
  if (is_float(from)) return saturate(scalar.real, to);
  const auto bits = static_cast<uint64_t>(scalar.integer);
  if (to != f32)
    return normalize(
        real(from == u64 ? static_cast<double>(bits) : static_cast<double>(scalar.integer)), to);
  return normalize(
      real(from == u64 ? static_cast<float>(bits) : static_cast<float>(scalar.integer)), to);
}

Scalar compute(Op op, DType dtype, Scalar a, Scalar b) {
  if (is_comparison(op)) {
    if (is_float(dtype)) return {compare(op, a.real, b.real) ? 1 : 0};
    if (dtype == u64) return {compare<uint64_t>(op, a.integer, b.integer) ? 1 : 0};
    return {compare(op, a.integer, b.integer) ? 1 : 0};
  }
  if (is_float(dtype)) return normalize(real(compute_real(op, a.real, b.real)), dtype);
  return normalize(integer(compute_integer(op, dtype, a.integer, b.integer)), dtype);
}

Scalar read_element(const std::byte* address, DType dtype) {
  switch (dtype) {
    case boolean: return {read_as<std::uint8_t>(address) != 0 ? 1 : 0};
    case i8: return {read_as<std::int8_t>(address)};
    case i16: return {read_as<std::int16_t>(address)};
    case i32: return {read_as<std::int32_t>(address)};
    case u8: return {read_as<std::uint8_t>(address)};
    case u16: return {read_as<std::uint16_t>(address)};
    case u32: return {read_as<std::uint32_t>(address)};
    case f16: return real(f16_to_float(read_as<std::uint16_t>(address)));
    case bf16: return real(bf16_to_float(read_as<std::uint16_t>(address)));
    case f32: return real(read_as<float>(address));
    case f64: return real(read_as<double>(address));
    case f8_e4m3:
    case f8_e5m2: return real(fp8_to_float(read_as<std::uint8_t>(address), dtype));
    default: return {read_as<int64_t>(address)};
  }
}

void write_element(std::byte* address, DType dtype, Scalar scalar) {
  switch (dtype) {
    case boolean:
    case i8:
    case u8: return write_as(address, static_cast<std::uint8_t>(scalar.integer));
    case i16:
    case u16: return write_as(address, static_cast<std::uint16_t>(scalar.integer));
    case i32:
    case u32: return write_as(address, static_cast<std::uint32_t>(scalar.integer));
    case f16: return write_as(address, float_to_f16(to_odd_float(scalar.real)));
    case bf16: return write_as(address, float_to_bf16(to_odd_float(scalar.real)));
    case f32: return write_as(address, static_cast<float>(scalar.real));
    case f8_e4m3:
    case f8_e5m2: return write_as(address, float_to_fp8(to_odd_float(scalar.real), dtype));
    default: return write_as(address, scalar);
  }
}

Scalar reinterpret(Scalar scalar, DType from, DType to) {
  std::array<std::byte, sizeof(Scalar)> bytes{};
  write_element(bytes.data(), from, scalar);
  return read_element(bytes.data(), to);
}

}  // namespace frit::ir
