#pragma once

#include <cmath>
#include <initializer_list>
#include <optional>

#include "passes/loop/floats.hpp"
#include "passes/loop/rewriter.hpp"

/// The functions for a processor whose multiply-add rounds once, which gives the exact error of a
/// product. Operands are leaves of any number of lanes. tools/fit_polynomials.py makes the fits.
namespace frit::passes::fused {

/// A number of twice the precision, as a sum whose second part is much the smaller.
struct Pair {
  ir::Expr high, low;
};

/// It is exact if `larger` is a multiple of the last place of `smaller`, as any larger number is.
inline Pair exact_sum(const ir::Expr& larger, const ir::Expr& smaller) {
  const ir::Expr sum = larger + smaller;
  return {sum, (larger - sum) + smaller};
}

inline Pair exact_product(const ir::Expr& a, const ir::Expr& b) {
  const ir::Expr product = a * b;
  return {product, fma(a, b, -product)};
}

/// Adding it to a much smaller number leaves the nearest integer in the low bits of the sum.
inline double rounder_of(DType dtype) { return std::ldexp(1.5, mantissa_bits(dtype)); }
inline double least_normal(DType dtype) { return std::ldexp(1.0, 1 - bias(dtype)); }

/// The multiple of `unit`, a power of two, that is nearest to a number of under 2^51 units, or 2^22
/// in f32.
inline ir::Expr nearest_multiple(const ir::Expr& x, double unit) {
  const ir::Expr offset = like(x, rounder_of(x->dtype) * unit);
  return (x + offset) - offset;
}

/// The bits of the mantissa, as a mask.
inline ir::Expr mantissa_mask(DType dtype) {
  return ir::constant(unsigned_type(size_of(dtype)), {(int64_t{1} << mantissa_bits(dtype)) - 1});
}

/// Coefficients from the constant term up. The terms after the first are summed in pairs, which
/// halves the chain of dependent steps.
inline ir::Expr series_in(const ir::Expr& x, std::initializer_list<double> coefficients) {
  const auto term = [&](std::size_t n) { return like(x, std::data(coefficients)[n]); };
  std::size_t n = coefficients.size() - 1;
  ir::Expr sum = n % 2 == 1 ? term(n) : fma(term(n), x, term(n - 1));
  for (n -= 2 - n % 2; n > 0; n -= 2) sum = fma(sum, x * x, fma(term(n), x, term(n - 1)));
  return fma(sum, x, term(0));
}

// Of f64.
ir::Expr exp(const ir::Expr& x);
ir::Expr expm1(const ir::Expr& x);
ir::Expr log(const ir::Expr& x);
ir::Expr log1p(const ir::Expr& x);
ir::Expr tanh(const ir::Expr& x);
ir::Expr erf(const ir::Expr& x);
ir::Expr atan2(const ir::Expr& y, const ir::Expr& x);

/// Writes the sines and cosines of one function, which share a table in its local memory.
class Sines {
 public:
  explicit Sines(ir::Function& function) : function_(function) {}
  ir::Expr operator()(const ir::Expr& x, bool is_cosine, Rewriter& rewriter);

 private:
  int write_table(Rewriter& rewriter);

  ir::Function& function_;
  std::optional<int> table_;
};

// Of f32.
ir::Expr single_sine(const ir::Expr& x, bool is_cosine, Rewriter& rewriter);

// Of f32 and f64.
ir::Expr power(const ir::Expr& x, const ir::Expr& y, Rewriter& rewriter);
ir::Expr fmod(const ir::Expr& x, const ir::Expr& y, Rewriter& rewriter);

}  // namespace frit::passes::fused
