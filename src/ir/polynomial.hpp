#pragma once

#include "ir/expr.hpp"

namespace frit::ir {

/// An i64 expression as a sum of terms, the normal form of the index simplifier.
struct Polynomial {
  struct Term {
    Expr monomial;  ///< a product of factors in a fixed order, none of them constant
    int64_t coefficient;
  };

  std::vector<Term> terms;
  int64_t offset = 0;

  Polynomial() = default;
  explicit Polynomial(const Expr& expr) { add(expr); }

  /// Adds scale * expr. Coefficients wrap as i64 does.
  void add(const Expr& expr, int64_t scale = 1);
  [[nodiscard]] int64_t coefficient_of(const Expr& monomial) const;
  [[nodiscard]] Expr expr() const;
};

Exprs factors_of(const Expr& monomial);
/// The monomial with these factors; the constant 1 for none.
Expr monomial_of(Exprs factors);

}  // namespace frit::ir
