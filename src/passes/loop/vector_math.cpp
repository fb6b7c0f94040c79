// f32 functions as branch-free arithmetic. The polynomials are minimax fits of the relative error.
#include "passes/loop/vector_math.hpp"

#include <initializer_list>
#include <limits>
#include <numbers>

#include "ir/traverse.hpp"

namespace frit::passes {
namespace {

using ir::Expr;
using ir::Op;

constexpr double f32_infinity = std::numeric_limits<double>::infinity();
constexpr int f32_mantissa_bits = 23;
constexpr int exponent_bias = 127;
/// ln 2 in two parts, the first short enough that its product with an exponent is exact.
constexpr double f32_ln2_high = 0x1.62e4p-1;
constexpr double f32_ln2_low = std::numbers::ln2 - f32_ln2_high;

Expr real(double value) { return ir::number(f32, value); }
Expr int32(int64_t value) { return ir::constant(i32, {value}); }
Expr shift_left(const Expr& x, int bits) { return ir::apply(Op::shift_left, {x, int32(bits)}); }
Expr shift_right(const Expr& x, int bits) { return ir::apply(Op::shift_right, {x, int32(bits)}); }
Expr limited(const Expr& x, double limit) { return minimum(maximum(x, real(-limit)), real(limit)); }

/// Coefficients from the constant term up.
Expr polynomial(const Expr& x, std::initializer_list<double> coefficients) {
  Expr result;
  for (auto c = std::rbegin(coefficients); c != std::rend(coefficients); ++c)
    result = result ? fma(result, x, ir::number(x->dtype, *c)) : ir::number(x->dtype, *c);
  return result;
}

/// exp(x) = series * 2^n, where n + `bias` is in the low bits of `shifted`.
struct Split {
  Expr series, shifted;
};
constexpr double rounder = 0x1.8p23;  // adding it leaves the nearest integer in the low bits
constexpr double overflowing = 89;

Split split_exponential(const Expr& x, int bias, double scale) {
  const Expr shifted = fma(x, real(std::numbers::log2e), real(rounder + bias));
  const Expr n = shifted - real(rounder + bias);
  const Expr r = fma(n, real(-f32_ln2_low), fma(n, real(-f32_ln2_high), x));
  return {polynomial(r, {scale, scale, 0.49999994 * scale, 0.166665211 * scale, 0.041668389 * scale,
                         0.00836874545 * scale, 0.00138145487 * scale}),
          shifted};
}

/// Nothing underflows here, so one power of two will do: half of 2^n, which is always finite.
Expr one_plus_exponential(const Expr& argument) {
  constexpr double negligible = -30;
  const Expr x = minimum(maximum(argument, real(negligible)), real(overflowing));
  const auto [series, shifted] = split_exponential(x, exponent_bias - 1, 2);
  return fma(series, bitcast(shift_left(bitcast(shifted, i32), f32_mantissa_bits), f32), real(1));
}

Expr exponential(const Expr& argument) {
  // Computing a result that underflows is slow on some processors, and masked softmax has many.
  const Expr vanishes = less(argument, real(-104));
  const auto [series, shifted] =
      split_exponential(minimum(select(vanishes, real(0), argument), real(overflowing)), 0, 1);
  // Two factors, so that results beyond the normal range overflow and underflow as they should.
  const Expr exponent =
      bitcast(shifted, i32) - (bitcast(real(rounder), i32) - int32(int64_t{2} * exponent_bias));
  const Expr half = shift_right(exponent, 1);
  const auto power = [](const Expr& biased) {
    return bitcast(shift_left(biased, f32_mantissa_bits), f32);
  };
  return select(vanishes, real(0), series * power(half) * power(exponent - half));
}

Expr logarithm(const Expr& x) {
  const Expr tiny = less(x, real(0x1p-126));
  const Expr bits = bitcast(select(tiny, x * real(0x1p23), x), i32);
  const Expr exponent =
      shift_right(bits - bitcast(real(std::numbers::sqrt2 / 2), i32), f32_mantissa_bits);
  const Expr f = bitcast(bits - shift_left(exponent, f32_mantissa_bits), f32) - real(1);
  const Expr n = cast(exponent, f32) - select(tiny, real(f32_mantissa_bits), real(0));
  // log(1 + f) = 2 atanh(s) = f - s * (f - rest), which keeps the rounding of s out of the main
  // term.
  const Expr s = f / (f + real(2));
  const Expr rest = s * s * polynomial(s * s, {2.0 / 3, 2.0 / 5, 2.0 / 7, 2.0 / 9});
  const Expr finite = fma(n, real(f32_ln2_high), fma(s, rest - f, n * real(f32_ln2_low)) + f);
  const Expr at_most_zero = select(equal(x, real(0)), real(-f32_infinity),
                                   real(std::numeric_limits<double>::quiet_NaN()));
  return select(less(real(0), x), select(less(x, real(f32_infinity)), finite, x), at_most_zero);
}

/// An odd function that tends to 1, as x * p(x^2) / q(x^2). The fit passes 1 before `limit`.
Expr saturating(const Expr& argument, double limit, std::initializer_list<double> p,
                std::initializer_list<double> q) {
  const Expr x = limited(argument, limit);
  return limited(x * polynomial(x * x, p) / polynomial(x * x, q), 1);
}

/// sin(x + 2 pi turns). The products of an f32 with 29-bit pieces of 1 / (2 pi) are exact in f64,
/// so whole turns drop out with no error for arguments of any size.
Expr f32_sine(const Expr& x, double turns) {
  const auto wide = [](double value) { return ir::number(f64, value); };
  const auto fraction = [](const Expr& value) { return value - ir::apply(Op::round, {value}); };
  Expr angle = wide(turns);
  for (const double piece : {0x1.45f306dp-3, 0x1.9391054p-32, 0x1.4fe13abp-61, 0x1.d1f534dp-90,
                             0x1.b81b6c5p-119, 0x1.5993c4p-150, 0x1.c820ff2p-177}) {
    angle = angle + fraction(cast(x, f64) * wide(piece));
  }
  const Expr halves = fraction(angle) * wide(2);
  const Expr nearest = ir::apply(Op::round, {halves});
  const Expr r = halves - nearest;
  const Expr value = cast(
      r * polynomial(r * r, {3.141592637, -5.16770968, 2.55006973, -0.59824212, 0.07756038}), f32);
  const Expr result = limited(select(equal(cast(nearest, f32), real(0)), value, -value), 1);
  return select(less(ir::apply(Op::absolute, {x}), real(0x1p-12)), turns == 0 ? x : real(1),
                result);
}

}  // namespace

Expr expand_logistics(const Expr& root) {
  return ir::rewrite(root, [](const Expr& expr) {
    for (int i = 0; expr->op == Op::add && i < 2; ++i) {
      if (expr->args[i] == real(1) && expr->args[1 - i]->op == Op::exp)
        return one_plus_exponential(expr->args[1 - i]->args[0]);
    }
    return expr;
  });
}

Expr expand_math(const Expr& expr) {
  if (expr->dtype != f32 || !is_unary(expr->op)) return expr;
  const Expr& x = expr->args[0];
  switch (expr->op) {
    case Op::exp: return exponential(x);
    case Op::log: return logarithm(x);
    case Op::sin: return f32_sine(x, 0);
    case Op::cos: return f32_sine(x, 0.25);
    case Op::tanh:
      return saturating(x, 10, {1, 0.133797199, 0.00349403638, 2.05835076e-05, 1.33191049e-08},
                        {1, 0.467130333, 0.0258710794, 0.000328309572, 7.76203365e-07});
    case Op::erf:
      return saturating(
          x, 4.25,
          {1.12837911, 0.190406978, 0.0527487956, 0.00376564008, 0.000284883427, 2.05008587e-06},
          {1, 0.502076507, 0.11410933, 0.0149692632, 0.00116254145, 3.80917372e-05});
    default: return expr;
  }
}

}  // namespace frit::passes
