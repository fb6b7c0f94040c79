// The functions that are made of exp and log.
#include <numbers>

#include "passes/loop/fused_math.hpp"

namespace frit::passes::fused {
namespace {

using ir::Expr;
using ir::Op;

/// Its first part is short enough that the product with any exponent is exact.
Pair ln2_like(const Expr& x) {
  if (x->dtype == f32) return {like(x, 0x1.62e4p-1), like(x, 0x1.7f7d1cf79abcap-20)};
  return {like(x, 0x1.62e42fefa38p-1), like(x, 0x1.ef35793c7673p-45)};
}

/// 2^n, from an integer whose low bits are n plus the bias.
Expr two_to(const Expr& biased, DType dtype) {
  return bitcast(ir::apply(Op::shift_left, {biased, whole(biased, mantissa_bits(dtype))}), dtype);
}

/// exp(x + extra) = 2^n * (1 + r + tail), where n + `offset` is in the low bits of `exponent`.
struct Exponential {
  Exponential(const Expr& x, int offset, const Expr& extra = {}) {
    const Expr start = like(x, rounder_of(x->dtype) + offset);
    const Expr shifted = fma(x, like(x, std::numbers::log2e), start);
    const Expr minus_n = start - shifted;
    const Pair ln2 = ln2_like(x);
    const Pair reduced = exact_sum(fma(minus_n, ln2.high, x),
                                   extra ? fma(minus_n, ln2.low, extra) : minus_n * ln2.low);
    exponent = bits_of(shifted);
    r = reduced.high;
    curve = x->dtype == f32
                ? series_in(r, {0.5, 0.166666672, 0.0416664742, 0.00833319221, 0.00139341154,
                                0.000199583665})
                : series_in(r, {0.5, 0.16666666666666677, 0.04166666666666668, 0.00833333333332134,
                                0.0013888888888877358, 0.00019841269887021346,
                                2.480158734096894e-05, 2.755724317458209e-06, 2.755725875853578e-07,
                                2.5109438377349264e-08, 2.0919681853734814e-09});
    tail = fma(r * r, curve, fma(reduced.low, r, reduced.low));
  }

  /// 1 + r + tail in fewer steps, a third of an ulp less exact than `precise`.
  [[nodiscard]] Expr quick() const { return fma(r * r, curve, r) + like(r, 1); }
  /// It is exact wherever the true value has few enough bits.
  [[nodiscard]] Expr precise() const {
    const Pair head = exact_sum(like(r, 1), r);
    return head.high + (head.low + tail);
  }

  Expr exponent, r, curve, tail;
};

/// exp(x + extra), for an x of any size.
Expr exp_of_sum(const Expr& x, const Expr& extra) {
  const DType dtype = x->dtype;
  const Expr lowest = like(x, dtype == f32 ? -105 : -746);
  const Expr highest = like(x, dtype == f32 ? 89 : 710);
  const Exponential parts(minimum(maximum(x, lowest), highest), 2 * bias(dtype), extra);
  // Two factors, so that the result overflows and underflows as it should. The second is 0 where
  // nothing would be left, since a product that underflows is slow on some processors.
  const Expr half = ir::apply(Op::shift_right, {parts.exponent, whole(parts.exponent, 1)});
  const Expr second = select(less(x, lowest), like(x, 0), two_to(parts.exponent - half, dtype));
  return (extra ? parts.precise() : parts.quick()) * two_to(half, dtype) * second;
}

/// Half of exp(x) - 1, for an x from -40 to 710. The half of 2^n is always finite.
Pair half_expm1(const Expr& x) {
  const Exponential parts(x, bias(f64) - 1);
  const Expr scale = two_to(parts.exponent, f64);
  const Pair head = exact_sum(scale - like(x, 0.5), scale * parts.r);
  return {head.high, fma(scale, parts.tail, head.low)};
}

/// A finite x above 0 as (1 + f) * 2^n, with 1 + f within a factor of the square root of 2 from 1.
struct Factors {
  Factors(const Expr& x, bool may_be_subnormal) {
    const DType dtype = x->dtype;
    const int width = mantissa_bits(dtype);
    const Expr tiny = may_be_subnormal ? less(x, like(x, least_normal(dtype))) : ir::truth(false);
    const Expr root = bits_of(like(x, std::numbers::sqrt2 / 2));
    const Expr bits = bits_of(select(tiny, x * like(x, std::ldexp(1.0, width)), x)) +
                      (bits_of(like(x, 1)) - root);
    f = bitcast((bits & mantissa_mask(dtype)) + root, dtype) - like(x, 1);
    // In the low bits of a float, the exponent needs no conversion.
    const double start = rounder_of(dtype);
    const Expr biased = ir::apply(Op::shift_right, {bits, whole(bits, width)});
    n = bitcast(biased | bits_of(like(x, start)), dtype) -
        select(tiny, like(x, start + bias(dtype) + width), like(x, start + bias(dtype)));
  }

  Expr f, n;
};

/// log(x) + extra, where `extra` is below the last place of 1.
Expr log_plus(const Expr& x, const Expr& extra) {
  const auto [f, n] = Factors(x, !extra);
  const Pair ln2 = ln2_like(x);
  // log(1 + f) = 2 atanh(s) = f - s * (f - rest), which keeps the rounding of s out of the main
  // term.
  const Expr s = f / (f + like(x, 2));
  const Expr rest_less_f =
      fma(s * s,
          series_in(s * s,
                    {0.6666666666666736, 0.39999999999405034, 0.2857142874423165, 0.22222198403083,
                     0.18183572504150583, 0.1531385313789698, 0.14797840067142343}),
          -f);
  const Pair head = exact_sum(n * ln2.high, f);
  const Expr low = fma(n, ln2.low, extra ? head.low + extra : head.low);
  const Expr finite = head.high + fma(s, rest_less_f, low);
  return select(less(like(x, 0), x), select(less(x, like(x, infinity)), finite, x),
                select(is(x, 0), like(x, -infinity), like(x, not_a_number)));
}

/// log(x) with about 11 more bits than the type has, for a finite x above 0. With u = 2f / (2 + f),
/// log(1 + f) = u + u^3 * (1/12 + u^2/80 + ...), whose first two terms are pairs.
Pair long_log(const Expr& x) {
  const auto [f, n] = Factors(x, true);
  const Expr inverse = like(x, 2) / (f + like(x, 2));
  const Expr u = f * inverse;
  const Expr u_error = fma(u, f * like(x, -0.5), f - u) * inverse;
  const auto [z, z_error] = exact_product(u, u);
  const Pair cube = exact_product(z, u);

  const Expr twelfth = like(x, 1.0 / 12);
  const Expr twelfth_error = like(x, std::fma(twelfth->scalar.real, -12, 1) / 12);
  const Expr rest =
      x->dtype == f32
          ? series_in(z, {0.0125000486, 0.00223022164, 0.000457516639})
          : series_in(z, {0.012500000000000745, 0.0022321428570349555, 0.00043402778375246497,
                          8.877824082200911e-05, 1.8782696053051816e-05, 4.045480137991709e-06,
                          1.0071896199511687e-06});
  const Expr factor = fma(z, rest, twelfth);
  const Expr factor_error = fma(z, rest, twelfth - factor) + twelfth_error;
  const Pair term = exact_product(cube.high, factor);
  const Expr term_error =
      fma(cube.high, factor_error, fma(fma(z_error, u, cube.low), factor, term.low));

  const Pair ln2 = ln2_like(x);
  const Pair first = exact_sum(n * ln2.high, u);
  const Pair second = exact_sum(first.high, term.high);
  const Expr slope = series_in(z, {1, 1.0 / 4, 1.0 / 16});
  return {second.high, fma(u_error, slope, term_error) + (second.low + fma(n, ln2.low, first.low))};
}

/// x^y by C's rules, given |x|^y for the cases in which x is finite and not 0.
Expr special_power(const Expr& x, const Expr& y, const Expr& ordinary) {
  const Expr zero = like(x, 0);
  const Expr is_whole = equal(call(Op::floor, y), y);
  const Expr half = y * like(y, 0.5);
  const Expr is_odd = is_whole & less(call(Op::floor, half), half);
  const Expr grows = ir::apply(Op::bit_xor, {is(x, 0), less(zero, y)});
  const Expr size =
      select(is_finite(x) & ~is(x, 0), ordinary, select(grows, like(x, infinity), zero));
  const Expr is_undefined = is_nan(x) | is_nan(y) | (less(x, zero) & is_finite(x) & ~is_whole);
  return select(
      is(y, 0) | is(x, 1), like(x, 1),
      select(is_undefined, like(x, not_a_number), select(is_odd, with_sign_of(x, size), size)));
}

}  // namespace

Expr exp(const Expr& x) { return exp_of_sum(x, {}); }

Expr expm1(const Expr& x) {
  const Pair half = half_expm1(minimum(maximum(x, like(x, -40)), like(x, 710)));
  return select(less(magnitude(x), like(x, 0x1p-60)), x, (half.high + half.low) * like(x, 2));
}

Expr log(const Expr& x) { return log_plus(x, {}); }

Expr log1p(const Expr& x) {
  const Expr sum = x + like(x, 1);
  return select(is(x, 0), x, log_plus(sum, (x - (sum - like(x, 1))) / sum));
}

/// e / (e + 1), where e is half of exp(2|x|) - 1, with a step that corrects the quotient.
Expr tanh(const Expr& x) {
  const Expr one = like(x, 1);
  const Pair parts = half_expm1(minimum(magnitude(x), like(x, 20)) * like(x, 2));
  const Pair e = exact_sum(parts.high, parts.low);
  const Pair divisor = exact_sum(maximum(e.high, one), minimum(e.high, one));
  const Expr inverse = one / divisor.high;
  const Expr quotient = e.high * inverse;
  const Expr residue =
      fma(-quotient, divisor.high, e.high) + fma(-quotient, divisor.low + e.low, e.low);
  return with_sign_of(x, fma(residue, inverse, quotient));
}

Expr erf(const Expr& x) {
  const Expr one = like(x, 1);
  const Expr size = minimum(magnitude(x), like(x, 6));
  const Expr near =
      fma(size,
          series_in(
              size * size,
              {0.1283791670955126, -0.37612638903183876, 0.11283791670958783, -0.026866170645631897,
               0.00522397762924565, -0.0008548327199358272, 0.00012055338161400656,
               -1.4925748180206354e-05, 1.6463247307130268e-06, -1.6372371891698225e-07,
               1.4798357234369911e-08, -1.1876555591839105e-09, 6.762801638832501e-11}),
          size);
  const Expr log_of_rest =
      series_in(size - one, {-1.8496055099332482, -2.6389675142347877, -0.8431072563588007,
                             -0.04156109803808266, 0.010033825324962995, -0.001977902199341407,
                             0.000237320752571235, 2.6283328772160306e-05, -2.7171180778243254e-05,
                             9.628160183570167e-06, -2.082325872255253e-06, 1.6243496289896338e-07,
                             8.496270411904716e-08, -4.6067490196327926e-08, 1.2856080094600911e-08,
                             -2.3659882750854592e-09, 2.8789517456043045e-10,
                             -2.108362236644068e-11, 7.040166172599945e-13});
  const Exponential rest(log_of_rest, bias(f64));
  const Expr far = fma(-rest.quick(), two_to(rest.exponent, f64), one);
  return with_sign_of(x, select(less(size, one), near, far));
}

Expr power(const Expr& x, const Expr& y, Rewriter& rewriter) {
  // Past this limit, only the powers of 1 and -1 are neither 0 nor infinite.
  const Expr exponent = within(y, 0x1p70);
  const Pair logarithm = long_log(magnitude(x));
  const Pair product = exact_product(exponent, logarithm.high);
  const Expr result = rewriter.declare(
      exp_of_sum(product.high, within(fma(exponent, logarithm.low, product.low), 0x1p-8)));
  const Expr is_ordinary = less(like(x, 0), x) & less(x, like(x, infinity)) & equal(y, y);
  rewriter.branch(~is_ordinary, [&] { rewriter.assign(result, special_power(x, y, result)); });
  return result;
}

}  // namespace frit::passes::fused
