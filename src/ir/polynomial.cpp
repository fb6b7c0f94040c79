#include "ir/polynomial.hpp"

#include <algorithm>

#include "ir/construct.hpp"

namespace frit::ir {
namespace {

int64_t multiply_add(int64_t a, int64_t b, int64_t c) {
  return static_cast<int64_t>(static_cast<std::uint64_t>(a) * static_cast<std::uint64_t>(b) +
                              static_cast<std::uint64_t>(c));
}

bool comes_before(const Expr& a, const Expr& b) {
  return a->order != b->order ? a->order < b->order : a->digest < b->digest;
}

}  // namespace

void Polynomial::add(const Expr& expr, int64_t scale) {
  if (expr->low == expr->high) {
    offset = multiply_add(expr->low, scale, offset);
  } else if (expr->op == Op::add) {
    add(expr->args[0], scale);
    add(expr->args[1], scale);
  } else if (expr->op == Op::multiply && expr->args[1]->op == Op::constant) {
    add(expr->args[0], multiply_add(scale, expr->args[1]->low, 0));
  } else if (scale != 0) {
    const auto place = std::find_if(terms.begin(), terms.end(), [&](const Term& term) {
      return !comes_before(term.monomial, expr);
    });
    if (place == terms.end() || place->monomial != expr) {
      terms.insert(place, {expr, scale});
      return;
    }
    place->coefficient = multiply_add(1, scale, place->coefficient);
    if (place->coefficient == 0) terms.erase(place);
  }
}

int64_t Polynomial::coefficient_of(const Expr& monomial) const {
  for (const Term& term : terms) {
    if (term.monomial == monomial) return term.coefficient;
  }
  return 0;
}

Expr Polynomial::expr() const {
  Expr sum;
  for (const auto& [monomial, coefficient] : terms) {
    const Expr term =
        coefficient == 1 ? monomial : make_operation(Op::multiply, i64, {monomial, coefficient});
    sum = sum ? make_operation(Op::add, i64, {sum, term}) : term;
  }
  if (!sum) return offset;
  return offset == 0 ? sum : make_operation(Op::add, i64, {sum, offset});
}

Exprs factors_of(const Expr& monomial) {
  if (monomial->op != Op::multiply) return {monomial};
  Exprs factors = factors_of(monomial->args[0]);
  factors.push_back(monomial->args[1]);
  return factors;
}

Expr monomial_of(Exprs factors) {
  if (factors.empty()) return 1;
  std::sort(factors.begin(), factors.end(), comes_before);
  Expr result = factors[0];
  for (int i = 1; i < count(factors); ++i)
    result = make_operation(Op::multiply, i64, {result, factors[i]});
  return result;
}

}  // namespace frit::ir
