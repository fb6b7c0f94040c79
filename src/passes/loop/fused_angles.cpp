// Sines, cosines and arctangents.
#include <numbers>

#include "passes/loop/fused_math.hpp"
#include "passes/loop/vector_math.hpp"

namespace frit::passes::fused {
namespace {

using ir::Expr;
using ir::Op;

/// pi / 2 as a sum.
constexpr std::array quarter_turn{0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54,
                                  -0x1.f1976b7ed8fbcp-110};
/// No f64 but 0 is within 2^-61 of a multiple of pi / 2. Below this size, the three parts above
/// leave an error that is small beside that.
constexpr double huge_angle = 0x1p40;

constexpr int digit_bits = 48;
constexpr int digits = 24;  // enough that the rest, times the largest f64, is below 2^-128

/// A digit of 1 / (2 pi), counted from the point.
double turn_digit(int position) {
  std::uint64_t digit = 0;
  for (int bit = position * digit_bits; bit < (position + 1) * digit_bits; ++bit)
    digit = 2 * digit + ((turns_per_radian.at(bit / 64) >> (63 - bit % 64)) & 1);
  return static_cast<double>(digit);
}

/// An angle of r + n * pi / 2, with |r| at most about pi / 4. The low bits of `quarters` are n.
struct Angle {
  Expr quarters;
  Pair r;
};

Angle reduce_moderate(const Expr& x) {
  const Expr start = like(x, rounder_of(f64));
  const Expr quarters = fma(x, like(x, 2 / std::numbers::pi), start);
  const Expr minus_n = start - quarters;
  const Pair second = exact_product(minus_n, like(x, quarter_turn[1]));
  const Pair r = exact_sum(fma(minus_n, like(x, quarter_turn[0]), x), second.high);
  return {quarters, {r.high, r.low + fma(minus_n, like(x, quarter_turn[2]), second.low)}};
}

/// Multiplies by 1 / (2 pi) digit by digit, and drops the whole turns of each product. The
/// fractions are summed in three parts, the first two on grids that make the sums exact.
Angle reduce_huge(const Expr& x, int table, Rewriter& rewriter) {
  const Expr zero = splat(like(x, 0), x->lanes);
  const Expr coarse = rewriter.declare(zero);
  const Expr fine = rewriter.declare(zero);
  const Expr rest = rewriter.declare(zero);
  const Expr scaled = rewriter.declare(x);
  constexpr int no_unrolling = 1;
  rewriter.loop(ir::constant(i32, {digits}), digits - 1, 1, no_unrolling, [&](const Expr& place) {
    // The floor adds nothing that counts, and keeps slow subnormal numbers out.
    rewriter.assign(scaled,
                    maximum(scaled * like(x, std::ldexp(1.0, -digit_bits)), like(x, 0x1p-300)));
    const Expr digit = rewriter.compute(splat(ir::load(table, f64, {cast(place, i64)}), x->lanes));
    const Pair product = exact_product(scaled, digit);
    for (const Expr& turns : {product.high, product.low}) {
      const Expr fraction = rewriter.compute(turns - call(Op::round, turns));
      const Expr upper = rewriter.compute(nearest_multiple(fraction, 0x1p-44));
      const Expr lower = rewriter.compute(fraction - upper);
      const Expr middle = rewriter.compute(nearest_multiple(lower, 0x1p-88));
      rewriter.assign(coarse, coarse + upper);
      rewriter.assign(fine, fine + middle);
      rewriter.assign(rest, rest + (lower - middle));
    }
  });
  const Expr nearest = nearest_multiple(coarse, 0.25);
  const Pair turns = exact_sum(coarse - nearest, fine);
  const Expr turn = like(x, 4 * quarter_turn[0]);
  const Pair r = exact_product(turns.high, turn);
  const Expr low = fma(turns.high, like(x, 4 * quarter_turn[1]), r.low);
  return {fma(nearest, like(x, 4), like(x, rounder_of(f64))),
          {r.high, fma(turns.low + rest, turn, low)}};
}

Expr flip_sign(const Expr& x, const Expr& sign) {
  return bitcast(ir::apply(Op::bit_xor, {bits_of(x), sign}), x->dtype);
}

/// The sine of r plus `more` quarter turns and those in the low bits of `quarters`.
Expr in_quadrant(const Expr& quarters, int more, const Expr& sine, const Expr& cosine) {
  const Expr n = bits_of(quarters) + whole(bits_of(quarters), more);
  const auto bits = static_cast<int64_t>(8 * size_of(n->dtype));
  const Expr sign = ir::apply(Op::shift_left, {n & whole(n, 2), whole(n, bits - 2)});
  return flip_sign(select(equal(n & whole(n, 1), whole(n, 0)), sine, cosine), sign);
}

/// The sine of an angle with `more` quarter turns added.
Expr sine_of(const Angle& angle, int more) {
  const auto& [r, low] = angle.r;
  const Expr one = like(r, 1);
  const Expr z = r * r;
  const Expr minus_half = r * like(r, -0.5);
  const Expr parabola = fma(minus_half, r, one);
  const Expr sine =
      r + fma(r * z,
              series_in(z, {-0.16666666666666666, 0.008333333333333097, -0.00019841269841051814,
                            2.755731912629594e-06, -2.505208518337592e-08, 1.6056149833245626e-10,
                            -7.480090456100185e-13}),
              low * parabola);
  const Expr errors = fma(-r, low, fma(minus_half, r, one - parabola));
  const Expr cosine = parabola + fma(z * z,
                                     series_in(z, {0.041666666666666595, -0.0013888888888873446,
                                                   2.4801587289103273e-05, -2.7557314252280614e-07,
                                                   2.087571065372297e-09, -1.1359034621562258e-11}),
                                     errors);
  return in_quadrant(angle.quarters, more, sine, cosine);
}

}  // namespace

int Sines::write_table(Rewriter& rewriter) {
  if (!table_) {
    table_ = count(function_.memories);
    function_.memories.push_back({.space = ir::Space::local,
                                  .dtype = f64,
                                  .writable = true,
                                  .alignment = sizeof(double),
                                  .size = digits});
  }
  const int table = *table_;
  for (int place = 0; place < digits; ++place)
    rewriter.store(table, place, ir::number(f64, turn_digit(place)));
  return table;
}

Expr Sines::operator()(const Expr& x, bool is_cosine, Rewriter& rewriter) {
  const Expr size = rewriter.compute(magnitude(x));
  const auto declared = [&](const Angle& angle) {
    const ir::Exprs leaves = rewriter.compute_all({angle.quarters, angle.r.high, angle.r.low});
    return Angle{rewriter.declare(leaves[0]),
                 {rewriter.declare(leaves[1]), rewriter.declare(leaves[2])}};
  };
  const Angle angle = declared(reduce_moderate(size));
  const Expr is_huge = less(like(x, huge_angle), size);
  rewriter.branch(is_huge, [&] {
    const Angle huge = reduce_huge(size, write_table(rewriter), rewriter);
    const ir::Exprs leaves = rewriter.compute_all({select(is_huge, huge.quarters, angle.quarters),
                                                   select(is_huge, huge.r.high, angle.r.high),
                                                   select(is_huge, huge.r.low, angle.r.low)});
    rewriter.assign(angle.quarters, leaves[0]);
    rewriter.assign(angle.r.high, leaves[1]);
    rewriter.assign(angle.r.low, leaves[2]);
  });
  return is_cosine ? sine_of(angle, 1) : flip_sign(sine_of(angle, 0), sign_bit(x));
}

Expr single_sine(const Expr& x, bool is_cosine, Rewriter& rewriter) {
  // Up to here three parts of pi / 2 suffice, and the count of quarter turns is near enough.
  constexpr double large_angle = 0x1p20;
  const Expr size = magnitude(x), start = like(x, rounder_of(f32));
  const Expr quarters = fma(size, like(x, 2 / std::numbers::pi), start);
  Expr r = size;
  for (const double part : {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50})
    r = fma(start - quarters, like(x, part), r);
  const Expr z = r * r;
  const Expr sine = fma(r * z, series_in(z, {-0.166666478, 0.00833175145, -0.000194626089}), r);
  const Expr cosine = series_in(z, {1, -0.5, 0.0416666344, -0.00138867891, 2.43756258e-05});
  const Expr value = in_quadrant(quarters, is_cosine ? 1 : 0, sine, cosine);
  const Expr result = rewriter.declare(is_cosine ? value : flip_sign(value, sign_bit(x)));
  const Expr is_large = less(like(x, large_angle), size);
  rewriter.branch(is_large, [&] {
    rewriter.assign(result,
                    select(is_large, expand_math(call(is_cosine ? Op::cos : Op::sin, x)), result));
  });
  return result;
}

/// A multiple of pi / 4, plus or minus the arctangent of a t from -1/3 to 1/2.
Expr atan2(const Expr& y, const Expr& x) {
  const Expr zero = like(x, 0);
  const Expr is_upright = less(magnitude(x), magnitude(y));
  const Expr shorter = select(is_upright, magnitude(x), magnitude(y));
  const Expr longer = select(is_upright, magnitude(y), magnitude(x));
  // The sides are scaled so that their sum is finite, and the error of their quotient is normal.
  const Expr scale = select(less(longer, like(x, 1)), like(x, 0x1p200),
                            select(less(longer, like(x, 0x1p1000)), like(x, 1), like(x, 0.25)));
  const Expr largest = like(x, std::numeric_limits<double>::max());
  const Expr low =
      select(is(longer, infinity) & less(shorter, longer), zero, minimum(shorter, largest) * scale);
  const Expr high = maximum(minimum(longer, largest) * scale, like(x, least_normal(f64)));

  const Expr is_diagonal = less(high, low + low);
  const Expr dividend = low - select(is_diagonal, high, zero);
  const Pair divisor = exact_sum(high, select(is_diagonal, low, zero));
  const Expr t = dividend / divisor.high;
  const Expr t_error = fma(-t, divisor.low, fma(-t, divisor.high, dividend)) / divisor.high;
  const Expr z = t * t;
  const Expr tail =
      fma(t * z,
          series_in(z, {-0.3333333333333331, 0.19999999999992635, -0.14285714284910192,
                        0.11111111066428682, -0.09090907615596884, 0.07692276188497078,
                        -0.06666209084514126, 0.05877695309127961, -0.05229417389451318,
                        0.04587304380953037, -0.037068883058935596, 0.02358740602442868,
                        -0.008325065145661724}),
          fma(-z, t_error, t_error));

  // Each reflection, in the diagonal and in the y axis, turns the sign of the arctangent.
  Expr eighths = select(is_diagonal, like(x, 1), select(is_upright, like(x, 2), zero));
  eighths = select(is_negative(x), like(x, 4) - eighths, eighths);
  const Expr sign = sign_bit(select(is_upright, -x, x));
  const Pair head = exact_sum(eighths * like(x, quarter_turn[0] / 2), flip_sign(t, sign));
  const Expr rest = fma(eighths, like(x, quarter_turn[1] / 2), head.low) + flip_sign(tail, sign);
  return with_sign_of(y, magnitude(head.high + rest));
}

}  // namespace frit::passes::fused
