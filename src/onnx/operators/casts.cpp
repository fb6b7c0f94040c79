#include "onnx/operators/casts.hpp"

#include <cmath>
#include <limits>

#include "onnx/operators.hpp"
#include "support/fp8.hpp"

namespace frit::onnx {
namespace {

constexpr int f32_mantissa_bits = 23;
constexpr int f32_bias = 127;

/// A signed float of at most 8 bits that has no dtype. Codes are given without the sign bit.
struct Format {
  int mantissa_bits;
  int bias;
  int sign;     ///< the sign bit
  int largest;  ///< the code of the largest finite number
  int overflow;
  int nan;
  bool unsigned_zero = false;  ///< NaN takes the place of negative zero
};

Format format_of(Element element) {
  switch (element) {
    case Element::float8_e4m3fnuz: return {3, 8, 0x80, 0x7F, 0x80, 0x80, true};
    case Element::float8_e5m2fnuz: return {2, 16, 0x80, 0x7F, 0x80, 0x80, true};
    default: return {1, 1, 0x8, 0x7, 0x7, 0x8};
  }
}

/// The dtype that has the same bits, if there is one.
std::optional<DType> fp8_type(Element element) {
  if (element == Element::float8_e4m3fn) return f8_e4m3;
  return element == Element::float8_e5m2 ? std::optional(f8_e5m2) : std::nullopt;
}

double value_of(Element element, int code) {
  if (element == Element::float8_e8m0) return code == 0xFF ? NAN : std::ldexp(1.0, code - f32_bias);
  const Format format = format_of(element);
  if (code == format.sign && format.unsigned_zero) return NAN;
  const int size = code & (format.sign - 1);
  const double sign = (code & format.sign) != 0 ? -1 : 1;
  const int exponent = std::max(size >> format.mantissa_bits, 1);
  const int significand = size - ((exponent - 1) << format.mantissa_bits);
  return sign * std::ldexp(significand, exponent - format.bias - format.mantissa_bits);
}

Value encode_float(const Value& x, const Format& format, bool saturate) {
  const int dropped = f32_mantissa_bits - format.mantissa_bits;
  const Value bits = ir::bitcast(x, i32);
  const Value size = bits & std::numeric_limits<std::int32_t>::max();
  const Value odd = binary(Op::shift_right, size, dropped) & 1;
  const Value normal = binary(Op::shift_right, size + odd + ((1 << (dropped - 1)) - 1), dropped) -
                       ((f32_bias - format.bias) << format.mantissa_bits);
  const Value subnormal =
      astype(round(abs(x) * std::ldexp(1.0, format.bias - 1 + format.mantissa_bits)), i32);
  Value code = where(less(abs(x), std::ldexp(1.0, 1 - format.bias)), subnormal, normal);
  code = where(less(format.largest, code), saturate ? format.largest : format.overflow, code);
  code = where(isnan(x), format.nan, code);
  Value negative = less(bits, 0);
  if (format.unsigned_zero) negative = negative & not_equal(code, 0);
  return astype(where(negative, code | format.sign, code), u8);
}

/// E8M0 is a bare exponent.
Value encode_exponent(const Call& call, const Value& x, bool saturate) {
  constexpr int roundings[] = {(1 << f32_mantissa_bits) - 1, 0, 1 << (f32_mantissa_bits - 1)};
  constexpr int nan = 0xFF;
  const int rounding = roundings[call.choice("round_mode", {"up", "down", "nearest"})];
  const Value code =
      binary(Op::shift_right, ir::bitcast(abs(x), u32) + rounding, f32_mantissa_bits);
  const Value undefined = saturate ? isnan(x) : isnan(x) | equal(x, 0);
  return astype(where(undefined, nan, minimum(code, saturate ? nan - 1 : nan)), u8);
}

/// A sub-byte type keeps the low bits of an integer, as wider ones do.
Value low_bits(const Value& whole, Element element) {
  const int spare = 8 - bits_of(element);
  const Value raised = binary(Op::shift_left, astype(whole, storage_type(element)), spare);
  return binary(Op::shift_right, raised, spare);
}

Results cast_to(const Call& call, Element element) {
  const Value& source = call[0];
  if (call.item(0).element() == element) return call.item(0);
  return encode(call, decode({source, call.item(0).narrow}), element);
}

Results cast_like(const Call& call) {
  require(call.item(1).value != nullptr, call, "a tensor whose type to take");
  return cast_to(call, call.item(1).element());
}

Results reinterpret(const Call& call) {
  const Element to = call.element("to", Element::undefined);
  const Value source = call[0]->dtype == boolean ? astype(call[0], u8) : call[0];
  require(bits_of(to) == bits_of(call.item(0).element()), call, "types of the same width");
  if (bits_of(to) < 8) return Item(low_bits(source, to), to);
  if (to == Element::boolean) return not_equal(source, 0);
  return Item(source->dtype == storage_type(to) ? source : ir::bitcast(source, storage_type(to)),
              to);
}

constexpr Operator cast_table[] = {
    {"Cast", [](const Call& call) { return cast_to(call, call.element("to", Element::undefined)); },
     Narrow::handled},
    {"CastLike", cast_like, Narrow::handled},
    {"BitCast", reinterpret, Narrow::handled},
};

}  // namespace

bool is_narrow_float(Element element) {
  return is_narrow(element) && (bits_of(element) == 8 || element == Element::float4_e2m1);
}

Value decode(const Item& item) {
  if (!is_narrow_float(item.narrow)) return item.value;
  if (const auto type = fp8_type(item.narrow)) return widen(ir::bitcast(item.value, *type));
  Reals table;
  for (int code = 0; code < 1 << bits_of(item.narrow); ++code) {
    table.push_back(value_of(item.narrow, code));
  }
  return take(vector_of(f32, table), item.value, 0);
}

Item encode(const Call& call, const Value& source, Element element) {
  const DType dtype = storage_type(element);
  if (!is_narrow(element)) return astype(source, dtype);
  const bool saturate = call.flag("saturate", true);
  if (element == Element::float8_e8m0) {
    return {encode_exponent(call, astype(source, f32), saturate), element};
  }
  if (const auto type = fp8_type(element)) {
    const double largest = fp8_to_float(fp8_format(*type).overflow - 1, *type);
    const Value x = astype(source, f32);
    return {ir::bitcast(astype(saturate ? clip(x, -largest, largest) : x, *type), u8), element};
  }
  if (is_narrow_float(element)) {
    return {encode_float(astype(source, f32), format_of(element), saturate), element};
  }
  return {low_bits(is_float(source->dtype) ? astype(source, i32) : source, element), element};
}

Operators cast_operators() { return cast_table; }

}  // namespace frit::onnx
