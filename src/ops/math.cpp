#include "ops/math.hpp"

#include <cmath>
#include <limits>
#include <numbers>

#include "ops/views.hpp"

namespace frit::ops {
namespace {

/// Applies a composition in f32 or f64 and rounds once.
Value widely(const Value& source, Value (*function)(const Value&)) {
  return astype(function(widen(source)), float_type(source->dtype));
}

Value widely(std::string_view name, const Term& a, const Term& b,
             Value (*function)(const Value&, const Value&)) {
  const Values both = unify(name, {a, b});
  return astype(function(widen(both[0]), widen(both[1])), float_type(both[0]->dtype));
}

Value with_sign_of(const Value& magnitude, const Value& other) {
  return where(signbit(other), -magnitude, magnitude);
}

/// With a root for each factor, the slope at 1 and -1 is infinite and not NaN.
Value other_leg(const Value& x) { return sqrt(1 - x) * sqrt(1 + x); }

Value constant_power(Value base, std::uint64_t exponent) {
  Value result;
  for (; exponent != 0; exponent >>= 1) {
    if (exponent % 2 == 1) result = result ? result * base : base;
    base = base * base;
  }
  return result ? result : full(base->shape, base->dtype, 1);
}

Value integer_power(const Value& base, const Value& exponent) {
  Value result = full(base->shape, base->dtype, 1);
  Value square = base;
  for (int bit = 0; bit < 8 * static_cast<int>(size_of(base->dtype)); ++bit) {
    result = where(binary(Op::shift_right, exponent, bit) & 1, result * square, result);
    square = square * square;
  }
  return is_signed(base->dtype) ? where(less(exponent, 0) & not_equal(abs(base), 1), 0, result)
                                : result;
}

/// A float to an integer power. Every large float is even, so the sign needs the integer itself.
Value power_by_parity(const Value& base, const Value& exponent) {
  const Value wide = widen(base);
  Value result = binary(Op::power, wide, astype(exponent, wide->dtype));
  if (size_of(exponent->dtype) >= size_of(wide->dtype)) {
    const Value rounded = astype(exponent, wide->dtype);
    const Value is_large = less_equal(wide->dtype == f32 ? 0x1p24 : 0x1p53, abs(rounded));
    result = where(is_large & equal(exponent & 1, 1) & signbit(wide), -result, result);
  }
  return astype(result, base->dtype);
}

/// Whether fmod's result has the wrong sign for a division that rounds down.
Value overshoots(const Value& rest, const Value& divisor) {
  return not_equal(rest, 0) & (less(divisor, 0) ^ less(rest, 0));
}

}  // namespace

Value isnan(const Value& x) {
  return is_float(x->dtype) ? not_equal(x, x) : full(x->shape, boolean, 0);
}

Value isinf(const Value& x) {
  if (!is_float(x->dtype)) return full(x->shape, boolean, 0);
  return equal(abs(x), std::numeric_limits<double>::infinity());
}

Value signbit(const Value& x) {
  // The reciprocal tells the zeros apart, and unlike a bitcast survives a change of precision.
  return is_float(x->dtype) ? less(x, 0) | less(1 / x, 0) : less(x, 0);
}

Value sign(const Value& x) {
  if (x->dtype == boolean) return x;
  if (is_unsigned(x->dtype)) return minimum(x, 1);
  return where(less(0, x), 1, where(less(x, 0), -1, abs(x)));
}

Value rsqrt(const Value& x) {
  return widely(x, [](const Value& wide) { return 1 / sqrt(wide); });
}

Value tan(const Value& x) {
  return widely(x, [](const Value& wide) { return sin(wide) / cos(wide); });
}

Value asin(const Value& x) {
  return widely(x, [](const Value& wide) { return binary(Op::atan2, wide, other_leg(wide)); });
}

Value acos(const Value& x) {
  return widely(x, [](const Value& wide) { return binary(Op::atan2, other_leg(wide), wide); });
}

Value atan(const Value& x) { return binary(Op::atan2, x, 1.0); }

Value sinh(const Value& x) {
  return widely(x, [](const Value& wide) {
    // Through the half angle, which stays finite for as long as the result does.
    const Value up = expm1(wide * 0.5);
    const Value down = expm1(wide * -0.5);
    return (up - down) * ((up + down) * 0.5 + 1);
  });
}

Value cosh(const Value& x) {
  return widely(x, [](const Value& wide) {
    // Not abs, whose slope of 0 at 0 would make the second derivative 0 there.
    const Value root = exp(where(less(wide, 0), -wide, wide) * 0.5);
    return root * 0.5 * root + 0.5 / root / root;
  });
}

// Above this, x * x + 1 rounds to x * x in every type.
constexpr double large = 1e9;

Value asinh(const Value& x) {
  return widely(x, [](const Value& wide) {
    // Not abs, whose slope is 0 at 0. Each form gets only arguments at which it has a slope.
    const Value size = with_sign_of(wide, wide), small = minimum(size, large);
    const Value near = log1p(small + small * small / (1 + sqrt(1 + small * small)));
    const Value far = log(maximum(size, 1)) + std::numbers::ln2;
    return with_sign_of(where(less(size, large), near, far), wide);
  });
}

Value acosh(const Value& x) {
  return widely(x, [](const Value& wide) {
    const Value near = log1p(wide - 1 + sqrt(wide - 1) * sqrt(wide + 1));
    return where(less(wide, large), near, log(wide) + std::numbers::ln2);
  });
}

Value atanh(const Value& x) {
  return widely(x, [](const Value& wide) { return (log1p(wide) - log1p(-wide)) * 0.5; });
}

Value hypot(const Term& a, const Term& b) {
  return widely("hypot", a, b, [](const Value& x, const Value& y) {
    // A ratio, since the squares may overflow or vanish where the result does not.
    const Value longer = maximum(abs(x), abs(y));
    const Value ratio = minimum(abs(x), abs(y)) / where(equal(longer, 0), 1, longer);
    return where(isinf(x) | isinf(y), std::numeric_limits<double>::infinity(),
                 longer * sqrt(1 + ratio * ratio));
  });
}

Value logaddexp(const Term& a, const Term& b) {
  return widely("logaddexp", a, b, [](const Value& x, const Value& y) {
    // Not maximum and abs, whose slopes at a tie depend on which operand is a constant.
    const Value lead = where(isinf(x) & equal(x, y), 0, x - y), trails = less(lead, 0);
    return where(trails, y, x) + log1p(exp(where(trails, lead, -lead)));
  });
}

Value relu(const Value& x) { return maximum(x, 0); }

Value sigmoid(const Value& x) {
  return widely(x, [](const Value& wide) { return 1 / (1 + exp(-wide)); });
}

Value silu(const Value& x) {
  return widely(x, [](const Value& wide) { return wide * sigmoid(wide); });
}

Value softplus(const Value& x) {
  return widely(x, [](const Value& wide) { return relu(wide) + log1p(exp(-abs(wide))); });
}

Value gelu(const Value& x) {
  return widely(x, [](const Value& wide) {
    return wide * 0.5 * (1 + erf(wide * (std::numbers::sqrt2 / 2)));
  });
}

Value gelu_tanh(const Value& x) {
  return widely(x, [](const Value& wide) {
    constexpr double cubic = 0.044715;
    constexpr double scale = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
    return wide * 0.5 * (1 + tanh((wide + wide * wide * wide * cubic) * scale));
  });
}

Value power(const Term& base, const Term& exponent) {
  const Values operands = unify("pow", {base, exponent});
  const Value& x = operands[0];
  const std::optional<Expr> fixed = uniform_element(operands[1]);
  if (!is_float(x->dtype)) {
    if (fixed && fixed->known() >= 0) return constant_power(x, *fixed->known());
    return integer_power(x, operands[1]);
  }
  if (fixed) {
    const double number = (*fixed)->scalar.real;
    if (number == 0.5) return sqrt(x);
    if (number == -1) return 1 / x;
    for (const int small : {1, 2, 3, 4}) {
      if (number == small) return constant_power(x, small);
    }
  }
  // Even bf16 holds the integers below this.
  constexpr double always_exact = 256;
  if (!is_integer(exponent.dtype) || (fixed && std::abs((*fixed)->scalar.real) < always_exact))
    return binary(Op::power, x, operands[1]);
  return power_by_parity(x, exponent.value
                                ? exponent.value
                                : ir::formula({}, ir::constant(exponent.dtype, exponent.scalar)));
}

Value floor_divide(const Term& a, const Term& b) {
  const Values operands = unify("floor_divide", {a, b});
  if (!is_float(operands[0]->dtype)) return binary(Op::floor_divide, operands[0], operands[1]);
  // floor(x / y) is off by one where the quotient rounds up to an integer.
  const Value x = widen(operands[0]);
  const Value y = widen(operands[1]);
  const Value rest = binary(Op::fmod, x, y);
  const Value whole = round((x - rest) / y) - astype(overshoots(rest, y), x->dtype);
  const Value signed_whole = where(equal(whole, 0), with_sign_of(abs(whole), x / y), whole);
  return astype(where(equal(y, 0), x / y, signed_whole), operands[0]->dtype);
}

Value remainder(const Term& a, const Term& b) {
  const Values operands = unify("remainder", {a, b});
  const Value& y = operands[1];
  if (!is_float(y->dtype)) return binary(Op::remainder, operands[0], y);
  const Value rest = binary(Op::fmod, operands[0], y);
  return with_sign_of(abs(where(overshoots(rest, y), rest + y, rest)), y);
}

}  // namespace frit::ops
