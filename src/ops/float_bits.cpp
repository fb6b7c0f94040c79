#include "ops/float_bits.hpp"

#include <bit>
#include <cstdint>
#include <limits>
#include <numbers>

#include "ops/math.hpp"
#include "ops/views.hpp"

namespace frit::ops {
namespace {

Value signed_bits_of(const Value& x) { return ir::bitcast(x, signed_type(size_of(x->dtype))); }

Values unified_floats(std::string_view name, const Term& a, const Term& b) {
  Values both = unify(name, {a, b});
  for (Value& each : both) each = astype(each, float_type(each->dtype));
  return both;
}

/// x = fraction * 2^exponent, with a fraction between the square roots of 1/2 and 2. What is not
/// positive and finite is its own fraction.
struct Binade {
  Value fraction, exponent;
};

Binade binade_of(const Value& x) {
  const bool is_double = x->dtype == f64;
  const int digits = is_double ? 52 : 23, bias = is_double ? 1023 : 127;
  const int64_t lowest_fraction =
      is_double ? std::bit_cast<int64_t>(std::numbers::sqrt2 / 2)
                : std::bit_cast<std::int32_t>(std::numbers::sqrt2_v<float> / 2);
  const Value is_subnormal =
      less(x, is_double ? std::numeric_limits<double>::min() : std::numeric_limits<float>::min());
  const Value normal = where(is_subnormal, x * 0x1p64, x);
  const Value shift =
      where(less(0, x) & ~isinf(x),
            binary(Op::shift_right, signed_bits_of(normal) - lowest_fraction, digits), 0);
  const auto inverse_power = [&](const Value& exponent) {
    return ir::bitcast(binary(Op::shift_left, bias - exponent, digits), x->dtype);
  };
  // Products keep the gradient. There are two, since 2^-shift may be subnormal.
  const Value half = binary(Op::shift_right, shift, 1);
  return {normal * inverse_power(half) * inverse_power(shift - half),
          astype(where(is_subnormal, shift - 64, shift), x->dtype)};
}

}  // namespace

Value has_sign_bit(const Value& x) {
  if (x->dtype == boolean) return full(x->shape, boolean, 0);
  return less(is_float(x->dtype) ? signed_bits_of(x) : x, 0);
}

Value copysign(const Term& magnitude, const Term& sign) {
  const Values both = unified_floats("copysign", magnitude, sign);
  return where(has_sign_bit(both[0]) ^ has_sign_bit(both[1]), -both[0], both[0]);
}

Value nextafter(const Term& from, const Term& towards) {
  const Values both = unified_floats("nextafter", from, towards);
  const Value &x = both[0], &y = both[1];
  const Value bits = signed_bits_of(x);
  const Value sign_mask = ir::formula({}, ir::identity(Op::maximum, bits->dtype));
  const Value neighbour = where(equal(x, 0), (signed_bits_of(y) & sign_mask) | 1,
                                where(less(x, y) ^ less(bits, 0), bits + 1, bits - 1));
  return where(isnan(x), x, where(isnan(y) | equal(x, y), y, ir::bitcast(neighbour, x->dtype)));
}

Value log2(const Value& x) {
  const Binade parts = binade_of(widen(x));
  return astype(parts.exponent + log(parts.fraction) * std::numbers::log2e, float_type(x->dtype));
}

Value log10(const Value& x) {
  // log10(2) in two parts, of which the first is so short that its product is exact.
  constexpr double head = 1233.0 / 4096, tail = 4.6050389811952137e-6;
  const Binade parts = binade_of(widen(x));
  const Value rest = parts.exponent * tail + log(parts.fraction) * std::numbers::log10e;
  return astype(parts.exponent * head + rest, float_type(x->dtype));
}

}  // namespace frit::ops
