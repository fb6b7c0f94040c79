#include "passes/loop/fused_math.hpp"

namespace frit::passes::fused {
namespace {

using ir::Expr;

/// The exact remainder of two magnitudes, where the quotient has two bits fewer than a mantissa.
Expr short_remainder(const Expr& dividend, const Expr& divisor) {
  const Expr rest = fma(-nearest_multiple(dividend / divisor, 1), divisor, dividend);
  return select(less(dividend, divisor), dividend,
                select(less(rest, like(rest, 0)), rest + divisor, rest));
}

/// The divisor times a power of two, so that it is about 2^-places of the dividend, but no smaller
/// than it was.
Expr aligned_divisor(const Expr& dividend, const Expr& divisor, int places) {
  const DType dtype = divisor->dtype;
  const Expr least = like(divisor, least_normal(dtype));
  const Expr normal = select(less(divisor, least), divisor * like(divisor, 0x1p60), divisor);
  const Expr mantissa =
      (bits_of(normal) & mantissa_mask(dtype)) | bits_of(like(divisor, std::ldexp(1.0, -places)));
  const Expr exponent = bits_of(maximum(dividend, least)) & bits_of(like(divisor, infinity));
  return maximum(bitcast(mantissa, dtype) * bitcast(exponent, dtype), divisor);
}

}  // namespace

Expr fmod(const Expr& x, const Expr& y, Rewriter& rewriter) {
  const int places = mantissa_bits(x->dtype) - 4;
  const int steps = (2 * bias(x->dtype) + mantissa_bits(x->dtype)) / places + 1;
  const Expr divisor = rewriter.compute(magnitude(y));
  const Expr rest = rewriter.declare(magnitude(x));
  const Expr is_long =
      less(divisor * like(x, std::ldexp(2.0, places)), rest) & less(like(x, 0), divisor);
  // Taking a multiple of the divisor away is exact, so it does the other lanes no harm.
  const auto shorten = [&] {
    rewriter.assign(rest, short_remainder(rest, aligned_divisor(rest, divisor, places)));
  };
  rewriter.branch(is_long, [&] {
    constexpr int no_unrolling = 1;
    rewriter.loop(ir::constant(i32, {steps}), steps - 1, 1, no_unrolling,
                  [&](const Expr& /*step*/) { rewriter.branch(is_long, shorten); });
  });
  return with_sign_of(x, short_remainder(rest, divisor));
}

}  // namespace frit::passes::fused
