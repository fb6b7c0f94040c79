#pragma once

#include "ir/expr.hpp"

/// The functions of f32 and f64 for a language that has no accurate ones, as arithmetic on scalars.
namespace frit::passes {

/// Replaces a transcendental function, or the rounding of f64, by an expression, which may use exp
/// and log in turn. Only `has_f64` lets it compute a function of f32 in f64.
ir::Expr expand_elementary(const ir::Expr& expr, bool has_f64);

/// Replaces a transcendental function of f32, other than a power, by arithmetic with no branches,
/// which vectorises. Any other expression is returned as it is.
ir::Expr expand_single(const ir::Expr& expr);

/// The exact fmod of two floats, by long division of their mantissas:
/// for (rest = start(), done = 0; done < bits(); done += bits_per_step())
///   rest = step(rest, bits() - done);
class LongDivision {
 public:
  LongDivision(ir::Expr dividend, ir::Expr divisor);

  [[nodiscard]] ir::Expr start() const;
  [[nodiscard]] ir::Expr bits() const;
  [[nodiscard]] int most_bits() const;
  [[nodiscard]] int bits_per_step() const;
  [[nodiscard]] ir::Expr step(const ir::Expr& rest, const ir::Expr& bits_left) const;
  [[nodiscard]] ir::Expr result(const ir::Expr& rest) const;

 private:
  [[nodiscard]] ir::Expr modulo(const ir::Expr& number) const;

  ir::Expr dividend_, divisor_;
};

}  // namespace frit::passes
