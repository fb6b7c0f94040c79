// The series are Taylor's, with enough terms for the last place of the type on the reduced range.
#include "passes/loop/elementary.hpp"

#include <cmath>
#include <numbers>

#include "ir/construct.hpp"
#include "ir/traverse.hpp"
#include "passes/loop/floats.hpp"
#include "passes/loop/vector_math.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Op;

constexpr double pi = std::numbers::pi;
constexpr int word_bits = 64;
constexpr int half_word = 32;

Expr small(int value) { return ir::constant(i32, {value}); }
Expr up(const Expr& x, const Expr& by) {
  return ir::apply(Op::shift_left, {x, cast(by, x->dtype)});
}
Expr down(const Expr& x, const Expr& by) {
  return ir::apply(Op::shift_right, {x, cast(by, x->dtype)});
}
/// |x| = mantissa * 2^(exponent - bias - mantissa_bits), also for a subnormal number.
struct Parts {
  explicit Parts(const Expr& x) {
    const int width = mantissa_bits(x->dtype);
    const Expr bits = bits_of(x) - sign_bit(x);
    exponent = maximum(cast(down(bits, small(width)), i32), small(1));
    mantissa = cast(bits - up(cast(exponent - small(1), bits->dtype), small(width)), u64);
  }
  Expr mantissa, exponent;
};

/// x * 2^exponent, in two factors so that it overflows and underflows as it should.
Expr scaled(const Expr& x, const Expr& exponent) {
  const auto power = [&](const Expr& part) {
    const Expr biased = cast(part + small(bias(x->dtype)), unsigned_type(size_of(x->dtype)));
    return bitcast(up(biased, small(mantissa_bits(x->dtype))), x->dtype);
  };
  const Expr half = down(exponent, small(1));
  return x * power(half) * power(exponent - half);
}

/// The sum of coefficient(n) * x^n, with `narrow` terms in f32 and `wide` in f64.
Expr series(const Expr& x, int narrow, int wide, const std::function<double(int)>& coefficient) {
  int n = (x->dtype == f32 ? narrow : wide) - 1;
  Expr sum = like(x, coefficient(n));
  while (n-- > 0) sum = fma(sum, x, like(x, coefficient(n)));
  return sum;
}

double over_factorial(int n) { return n < 2 ? 1 : over_factorial(n - 1) / n; }
double alternating(int n) { return n % 2 == 0 ? 1 : -1; }

/// ln 2 in two parts, the first short enough that its product with an exponent is exact.
constexpr double ln2_high = 0x1.62e42feep-1;
constexpr double ln2_low = 0x1.a39ef35793c76p-33;

/// Lavapipe's own rounds the halves of f64 up.
Expr round_to_even(const Expr& x) {
  const Expr below = call(Op::floor, magnitude(x));
  const Expr rest = magnitude(x) - below;
  const Expr half = below * like(x, 0.5);
  const Expr rises = less(like(x, 0.5), rest) | (is(rest, 0.5) & less(call(Op::floor, half), half));
  return with_sign_of(x, select(rises, below + like(x, 1), below));
}

Expr wide_exponential(const Expr& argument) {
  const Expr x = within(argument, 750);
  const Expr n = call(Op::round, x * like(x, std::numbers::log2e));
  const Expr r = fma(n, like(x, -ln2_low), fma(n, like(x, -ln2_high), x));
  return scaled(series(r, 0, 14, over_factorial), cast(n, i32));
}

/// A positive number as m * 2^n, with m within a factor of the square root of 2 from 1.
std::pair<Expr, Expr> split_exponent(const Expr& x) {
  const int width = mantissa_bits(x->dtype);
  const Parts parts(x);
  // Converting the mantissa normalises it without arithmetic on a subnormal number.
  const Expr bits = bitcast(cast(parts.mantissa, x->dtype), signed_type(size_of(x->dtype)));
  const Expr n = down(bits - bitcast(like(x, std::numbers::sqrt2 / 2), bits->dtype), small(width));
  return {bitcast(bits - up(n, small(width)), x->dtype),
          cast(cast(n, i32) + parts.exponent - small(bias(x->dtype) + width), x->dtype)};
}

/// log(m) = 2 atanh(s) = f - s * (f - rest), with f = m - 1 and s = f / (f + 2).
Expr log_near_one(const Expr& m) {
  const Expr f = m - like(m, 1);
  const Expr s = f / (f + like(m, 2));
  const Expr rest = s * s * series(s * s, 4, 10, [](int n) { return 2.0 / (2 * n + 3); });
  return fma(s, rest - f, f);
}

Expr wide_logarithm(const Expr& x) {
  const auto [m, n] = split_exponent(x);
  const Expr finite = fma(n, like(x, ln2_high), fma(n, like(x, ln2_low), log_near_one(m)));
  return select(less(like(x, 0), x), select(is_finite(x), finite, x),
                select(is(x, 0), like(x, -infinity), like(x, not_a_number)));
}

Expr exponential_minus_one(const Expr& x) {
  return select(less(magnitude(x), like(x, 0.5)),
                x * series(x, 8, 15, [](int n) { return over_factorial(n + 1); }),
                call(Op::exp, x) - like(x, 1));
}

/// The factor undoes the rounding of 1 + x.
Expr logarithm_of_one_plus(const Expr& x) {
  const Expr sum = x + like(x, 1);
  const Expr factor = select(less(x, like(x, 0x1p60)), x / (sum - like(x, 1)), like(x, 1));
  return select(is(sum, 1), x, call(Op::log, sum) * factor);
}

Expr wide_tanh(const Expr& x) {
  const Expr e = call(Op::expm1, minimum(magnitude(x), like(x, 20)) * like(x, 2));
  return with_sign_of(x, e / (e + like(x, 2)));
}

/// The series in which every term is positive, so that nothing cancels.
Expr wide_erf(const Expr& argument) {
  const Expr x = within(argument, 6);
  const Expr sum = series(x * x, 0, 100, [](int n) {
    double coefficient = 2 * std::numbers::inv_sqrtpi;
    for (; n > 0; --n) coefficient *= 2.0 / (2 * n + 1);
    return coefficient;
  });
  return select(is(magnitude(x), 6), x / like(x, 6), within(x * call(Op::exp, -(x * x)) * sum, 1));
}

/// The fraction of limb * 2^exponent / (2 pi) in 64 bits. The limb has at most 32 bits, and the
/// exponent is from -128 to `highest`.
Expr turns_of(const Expr& limb, const Expr& exponent, int highest) {
  constexpr int zero_words = 2;
  const Expr position = exponent + small(zero_words * word_bits);
  const Expr first = down(position, small(6));
  const Expr shift = position & small(word_bits - 1);
  const auto word = [&](int after) {
    Expr chosen = whole(limb, 0);
    for (int i = 0; i <= highest / word_bits + after; ++i) {
      chosen = select(equal(first, small(i + zero_words - after)),
                      whole(limb, static_cast<int64_t>(turns_per_radian.at(i))), chosen);
    }
    return chosen;
  };
  const auto window = [&](int after) {
    return up(word(after), shift) |
           down(down(word(after + 1), small(1)), small(word_bits - 1) - shift);
  };
  return limb * window(0) + down(limb * down(window(1), small(half_word)), small(half_word));
}

/// sin(x) or cos(x). Whole turns drop out in integers, for arguments of any size.
Expr sine(const Expr& x, bool is_cosine) {
  const int offset = bias(x->dtype) + mantissa_bits(x->dtype);
  const int highest = 2 * bias(x->dtype) + 1 - offset;
  const Parts parts(x);
  const Expr exponent = maximum(parts.exponent - small(offset), small(-word_bits));
  Expr turns = turns_of(parts.mantissa & whole(parts.mantissa, 0xffffffff), exponent, highest);
  if (x->dtype == f64) {
    turns = turns + turns_of(down(parts.mantissa, small(half_word)), exponent + small(half_word),
                             highest + half_word);
  }
  const Expr is_small = less(magnitude(x), like(x, pi / 4));
  const Expr nearest = down(turns + whole(turns, int64_t{1} << 61), small(word_bits - 2));
  const Expr quadrant = select(is_small, small(0), cast(nearest, i32)) + small(is_cosine ? 1 : 0);
  const Expr r = select(is_small, magnitude(x),
                        cast(cast(up(turns, small(2)), i64), x->dtype) * like(x, pi * 0x1p-65));
  const auto terms = [&](int first) {
    return series(r * r, 6, 9,
                  [=](int n) { return alternating(n) * over_factorial(2 * n + first); });
  };
  const Expr value = select(cast(quadrant & small(1), boolean), terms(0), r * terms(1));
  Expr negates = cast(quadrant & small(2), boolean);
  if (!is_cosine) negates = ir::apply(Op::bit_xor, {negates, is_negative(x)});
  return select(is_finite(x), select(negates, -value, value), like(x, not_a_number));
}

Expr arctangent(const Expr& y, const Expr& x) {
  const Expr low = minimum(magnitude(x), magnitude(y));
  const Expr high = maximum(magnitude(x), magnitude(y));
  const Expr ratio = select(is(high, 0), high, select(equal(low, high), like(x, 1), low / high));
  const Expr is_steep = less(like(x, std::numbers::sqrt2 - 1), ratio);
  const Expr t = select(is_steep, (ratio - like(x, 1)) / (ratio + like(x, 1)), ratio);
  Expr angle = fma(t, series(t * t, 9, 20, [](int n) { return alternating(n) / (2 * n + 1); }),
                   select(is_steep, like(x, pi / 4), like(x, 0)));
  angle = select(less(magnitude(x), magnitude(y)), like(x, pi / 2) - angle, angle);
  return with_sign_of(y, select(is_negative(x), like(x, pi) - angle, angle));
}

constexpr int multiplied_bits = 5;

/// Whether a power is found by multiplying, which is exact where the result can be.
Expr is_multiplied(const Expr& y) {
  return equal(call(Op::floor, y), y) & less_equal(like(y, 0), y) &
         less(y, like(y, 1 << multiplied_bits));
}

Expr multiplied_power(Expr x, const Expr& y) {
  Expr result = like(x, 1);
  for (int bit = 0; bit < multiplied_bits; ++bit, x = x * x)
    result = select(cast(cast(y, i32) & small(1 << bit), boolean), result * x, result);
  return result;
}

/// 2^(y n + y log2(m)) for a finite x = m 2^n above 0. The upper half of y times n is exact, so
/// that its whole part causes no error.
Expr positive_power(const Expr& x, const Expr& exponent) {
  const Expr y = within(exponent, 0x1p100);
  const auto [m, n] = split_exponent(x);
  const Expr upper = bitcast(
      bits_of(y) & whole(bits_of(y), -(int64_t{1} << (mantissa_bits(y->dtype) / 2 + 1))), y->dtype);
  const Expr exact = upper * n;
  const Expr rest = fma(y - upper, n, y * (log_near_one(m) * like(x, std::numbers::log2e)));
  const Expr twos = call(Op::round, within(exact + rest, 2 * bias(x->dtype) - 4));
  const Expr fraction = within((exact - twos) + rest, 1);
  return scaled(call(Op::exp, fraction * like(x, std::numbers::ln2)), cast(twos, i32));
}

Expr power(const Expr& x, const Expr& y) {
  const Expr base = magnitude(x);
  const Expr is_whole = equal(call(Op::floor, y), y);
  const Expr half = y * like(y, 0.5);
  const Expr is_odd = is_whole & ~equal(call(Op::floor, half), half);
  const Expr grows = ir::apply(Op::bit_xor, {less(base, like(x, 1)), less(like(y, 0), y)});
  const Expr is_ordinary = is_finite(x) & is_finite(y) & ~is(x, 0);
  Expr result =
      select(is_ordinary, positive_power(base, y), select(grows, like(x, infinity), like(x, 0)));
  result = select(is(base, 1), base, result);
  result = select(is_odd & is_negative(x), -result, result);
  const Expr is_undefined =
      is_nan(x) | (is_nan(y) & ~is(x, 1)) | (less(x, like(x, 0)) & is_finite(x) & ~is_whole);
  return select(is_multiplied(y), multiplied_power(x, y),
                select(is_undefined, like(x, not_a_number), result));
}

}  // namespace

Expr expand_elementary(const Expr& expr, bool has_f64) {
  if (expr->op == Op::round && expr->dtype == f64) return round_to_even(expr->args[0]);
  if (!is_transcendental(expr->op)) return expr;
  const Expr& x = expr->args[0];
  const Expr& y = expr->args.back();
  switch (expr->op) {
    case Op::expm1: return exponential_minus_one(x);
    case Op::log1p: return logarithm_of_one_plus(x);
    case Op::sin: return sine(x, false);
    case Op::cos: return sine(x, true);
    case Op::atan2: return arctangent(x, y);
    case Op::power:
      if (x->dtype == f64 || !has_f64 || is_multiplied(y).is_true()) return power(x, y);
      return cast(power(cast(x, f64), cast(y, f64)), f32);
    default: break;
  }
  if (x->dtype == f32) return expand_math(expr);
  return expr->op == Op::exp    ? wide_exponential(x)
         : expr->op == Op::log  ? wide_logarithm(x)
         : expr->op == Op::tanh ? wide_tanh(x)
                                : wide_erf(x);
}

Expr expand_single(const Expr& expr) {
  const bool is_derived = expr->op == Op::expm1 || expr->op == Op::log1p || expr->op == Op::atan2;
  if (!is_derived || expr->dtype != f32) return expand_math(expr);
  return ir::rewrite(expand_elementary(expr, false), expand_math);
}

LongDivision::LongDivision(Expr dividend, Expr divisor)
    : dividend_(std::move(dividend)), divisor_(std::move(divisor)) {}

Expr LongDivision::modulo(const Expr& number) const {
  const Expr mantissa = Parts(divisor_).mantissa;
  return ir::make_operation(Op::fmod, u64, {number, maximum(mantissa, whole(mantissa, 1))});
}

Expr LongDivision::start() const { return modulo(Parts(dividend_).mantissa); }
Expr LongDivision::bits() const {
  return minimum(Parts(dividend_).exponent - Parts(divisor_).exponent, small(most_bits()));
}
int LongDivision::most_bits() const { return 2 * bias(dividend_->dtype); }
int LongDivision::bits_per_step() const { return word_bits - 1 - mantissa_bits(dividend_->dtype); }

Expr LongDivision::step(const Expr& rest, const Expr& bits_left) const {
  return modulo(up(rest, minimum(bits_left, small(bits_per_step()))));
}

Expr LongDivision::result(const Expr& rest) const {
  const DType dtype = dividend_->dtype;
  const Expr exponent = Parts(divisor_).exponent - small(bias(dtype) + mantissa_bits(dtype));
  const Expr exact = with_sign_of(dividend_, scaled(cast(rest, dtype), exponent));
  const Expr is_undefined = ~is_finite(dividend_) | is_nan(divisor_) | is(divisor_, 0);
  return select(is_undefined, ir::number(dtype, not_a_number),
                select(less(magnitude(dividend_), magnitude(divisor_)), dividend_, exact));
}

}  // namespace frit::passes
