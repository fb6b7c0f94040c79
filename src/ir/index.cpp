#include "ir/index.hpp"

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "ir/construct.hpp"
#include "ir/polynomial.hpp"
#include "ir/traverse.hpp"

namespace frit::ir {
namespace {

/// Larger divisors and moduli are left alone, so that products of two cannot overflow.
constexpr int64_t largest_factor = int64_t{1} << 31;

/// The divisor of a quotient or remainder by a moderate positive constant, else 0.
int64_t constant_divisor(const Expr& expr, Op op) {
  if (expr->op != op || !is_bounded(expr->args[0])) return 0;
  const int64_t divisor = expr->args[1].known().value_or(0);
  return divisor > 0 && divisor < largest_factor ? divisor : 0;
}

/// Whether a division can be taken as exact. A size of zero leaves nothing to index, so then it
/// does not matter; a number from the host, which has no bounds, is no size.
bool is_safe_divisor(const Expr& x, const Expr& divisor) {
  if (divisor->low != 0) return divisor->low > 0;
  const Exprs symbols = collect({divisor}, Op::symbol);
  return (x->uses & ~uses_symbol) != 0 && (x->uses & uses_load) == 0 &&
         divisor->uses == uses_symbol && std::all_of(symbols.begin(), symbols.end(), is_bounded);
}

Polynomial expand_product(const Expr& a, const Expr& b) {
  const Polynomial left(a);
  const Polynomial right(b);
  Polynomial result;
  result.add(a, right.offset);
  for (const auto& [monomial, coefficient] : right.terms) {
    Polynomial part;
    part.add(monomial, left.offset);
    for (const Polynomial::Term& term : left.terms) {
      Exprs factors = factors_of(term.monomial);
      for (const Expr& factor : factors_of(monomial)) factors.push_back(factor);
      part.add(monomial_of(std::move(factors)), term.coefficient);
    }
    result.add(part.expr(), coefficient);
  }
  return result;
}

/// Removes `part` from `sum` if all its terms are there.
bool take(Polynomial& sum, const Polynomial& part) {
  const auto present = [&](const Polynomial::Term& term) {
    return sum.coefficient_of(term.monomial) == term.coefficient;
  };
  if (part.terms.empty() || !std::all_of(part.terms.begin(), part.terms.end(), present))
    return false;
  sum.add(part.expr(), -1);
  return true;
}

/// Undoes a reshape: k*(x % d) + k*d*(x / d) is k*x, and k*(x % d) + k*d*(x / d % m) is
/// k*(x % (d*m)). `scale` is k and `rest` is x % d.
bool join_digits(Polynomial& sum, const Expr& scale, const Expr& rest) {
  const Expr& x = rest->args[0];
  const Expr& d = rest->args[1];
  const Expr weight = expand_product(scale, d).expr();
  const Expr quotient = x / d;
  Expr joined;
  if (take(sum, expand_product(weight, quotient))) joined = x;
  for (int i = 0; !joined && i < count(sum.terms); ++i) {
    const int64_t m = constant_divisor(sum.terms[i].monomial, Op::remainder);
    if (m == 0 || sum.terms[i].monomial == rest || constant_divisor(rest, Op::remainder) == 0)
      continue;
    if (take(sum, expand_product(weight, quotient % m))) joined = x % (d * m);
  }
  if (!joined) return false;
  sum.add(expand_product(scale, joined).expr());
  sum.add(expand_product(scale, rest).expr(), -1);
  return true;
}

bool join_any_digits(Polynomial& sum) {
  if (sum.terms.size() < 2) return false;
  for (int i = 0; i < count(sum.terms); ++i) {
    const Exprs factors = factors_of(sum.terms[i].monomial);
    for (int f = 0; f < count(factors); ++f) {
      const Expr& rest = factors[f];
      if (rest->op != Op::remainder || !is_bounded(rest->args[0]) || !is_bounded(rest->args[1]))
        continue;
      if (!is_safe_divisor(rest->args[0], rest->args[1])) continue;
      Exprs others = factors;
      others.erase(others.begin() + f);
      Polynomial scale;
      scale.add(monomial_of(others), sum.terms[i].coefficient);
      if (join_digits(sum, scale.expr(), rest)) return true;
    }
  }
  return false;
}

Expr normal_form(Polynomial sum) {
  constexpr int most_joins = 16;
  for (int joins = 0; joins < most_joins && join_any_digits(sum);) ++joins;
  return sum.expr();
}

Expr sum_of(const Expr& a, const Expr& b, int64_t scale) {
  Polynomial sum(a);
  sum.add(b, scale);
  return normal_form(std::move(sum));
}

Expr product_of(const Expr& a, const Expr& b) {
  if (a.known() || b.known()) {
    Polynomial scaled;
    scaled.add(a.known() ? b : a, (a.known() ? a : b)->low);
    return scaled.expr();
  }
  constexpr std::size_t most_terms = 64;
  if (!is_bounded(a) || !is_bounded(b)) return {};
  if (Polynomial(a).terms.size() * Polynomial(b).terms.size() > most_terms) return {};
  return normal_form(expand_product(a, b));
}

/// An upper bound that keeps symbols, so that an axis is seen to stay below a symbolic extent.
int64_t symbolic_high(const Expr& expr, int splits = 2) {
  if ((expr->uses & uses_symbol) == 0) return expr->high;
  const Polynomial sum(expr);
  // A clamped number is one of its two operands, so each is tried in its place.
  const auto clamp = std::ranges::find_if(sum.terms, [](const Polynomial::Term& term) {
    return (term.monomial->op == Op::minimum || term.monomial->op == Op::maximum) &&
           (term.monomial->uses & uses_symbol) != 0;
  });
  if (splits > 0 && clamp != sum.terms.end() && sum.terms.size() > 1 && expr->high >= 0) {
    const auto with = [&](const Expr& operand) {
      Polynomial rest = sum;
      rest.add(clamp->monomial, -clamp->coefficient);
      rest.add(operand, clamp->coefficient);
      return is_bounded(operand) ? symbolic_high(rest.expr(), splits - 1) : expr->high;
    };
    const auto [least, most] =
        std::minmax({with(clamp->monomial->args[0]), with(clamp->monomial->args[1])});
    const bool either_bounds = (clamp->monomial->op == Op::minimum) == (clamp->coefficient > 0);
    return std::min(symbolic_high(expr, 0), either_bounds ? least : most);
  }
  Polynomial bound;
  bound.offset = sum.offset;
  for (const auto& [monomial, coefficient] : sum.terms) {
    const Exprs factors = factors_of(monomial);
    const bool rising =
        coefficient > 0 && std::all_of(factors.begin(), factors.end(),
                                       [](const Expr& factor) { return factor->low >= 0; });
    Expr term = rising ? 1 : monomial;
    for (int i = 0; rising && i < count(factors); ++i) {
      const Expr& factor = factors[i];
      const bool wraps = factor->op == Op::remainder && factor->args[1]->low > 0;
      term = term * (factor->op == Op::axis ? factor->extent - 1
                     : wraps                ? factor->args[1] - 1
                                            : factor);
    }
    bound.add(term, coefficient);
  }
  return std::min(expr->high, bound.expr()->high);
}

/// sum = unit * coarse + fine, with 0 <= fine < unit.
struct Digits {
  int64_t unit;
  Expr coarse, fine;
};

/// Splits at the largest unit above 1 that divides `multiple` (0 for any).
std::optional<Digits> split_digits(const Polynomial& sum, int64_t multiple) {
  std::vector<int64_t> sizes;
  sizes.reserve(sum.terms.size());
  for (const Polynomial::Term& term : sum.terms) sizes.push_back(std::abs(term.coefficient));
  std::sort(sizes.begin(), sizes.end(), std::greater<>());
  int64_t unit = multiple;
  for (const int64_t size : sizes) {
    unit = std::gcd(unit, size);
    if (unit == 1) break;
    Polynomial coarse;
    Polynomial fine;
    fine.offset = sum.offset;
    for (const auto& [monomial, coefficient] : sum.terms) {
      if (coefficient % unit == 0) {
        coarse.add(monomial, coefficient / unit);
      } else {
        fine.add(monomial, coefficient);
      }
    }
    const Expr small = fine.expr();
    coarse.offset = floor_div(small->low, unit);
    if (coarse.offset != floor_div(small->high, unit)) continue;
    fine.offset -= coarse.offset * unit;
    return Digits{unit, coarse.expr(), fine.expr()};
  }
  return std::nullopt;
}

/// x = divisor * whole + rest, with no multiple of the divisor left among the terms of rest.
std::pair<Polynomial, Polynomial> take_multiples(const Expr& x, int64_t divisor) {
  const Polynomial sum(x);
  Polynomial whole;
  Polynomial rest;
  whole.offset = floor_div(sum.offset, divisor);
  rest.offset = floor_mod(sum.offset, divisor);
  for (const auto& [monomial, coefficient] : sum.terms) {
    if (coefficient % divisor == 0) {
      whole.add(monomial, coefficient / divisor);
    } else if (monomial->divisor % divisor == 0) {
      whole.add(make_operation(Op::floor_divide, i64, {monomial, divisor}), coefficient);
    } else {
      rest.add(monomial, coefficient);
    }
  }
  return {whole, rest};
}

/// The lane that is a term of `rest`, if all lanes lie between the same multiples of `divisor`.
Expr lane_within(const Polynomial& rest, int64_t divisor) {
  for (const auto& [monomial, coefficient] : rest.terms) {
    if (monomial->op != Op::lane || coefficient != 1) continue;
    const int64_t lanes = monomial->high + 1;
    if (divisor % lanes == 0 && (rest.expr() - monomial)->divisor % lanes == 0) return monomial;
  }
  return {};
}

Expr divide_rest(const Polynomial& rest, int64_t divisor) {
  const Expr x = rest.expr();
  if (floor_div(x->low, divisor) == floor_div(x->high, divisor)) return floor_div(x->low, divisor);
  if (const auto digits = split_digits(rest, divisor))
    return digits->coarse / (divisor / digits->unit);
  if (const Expr lane = lane_within(rest, divisor)) return (x - lane) / divisor;
  if (rest.terms.size() == 1 && rest.terms[0].coefficient == 1 && divisor < largest_factor) {
    const Expr& inner = rest.terms[0].monomial;
    if (const int64_t first = constant_divisor(inner, Op::floor_divide)) {
      return (inner->args[0] + rest.offset * first) / (first * divisor);
    }
    const int64_t modulus = constant_divisor(inner, Op::remainder);
    if (modulus != 0 && modulus % divisor == 0 && rest.offset == 0)
      return inner->args[0] / divisor % (modulus / divisor);
  }
  return make_operation(Op::floor_divide, i64, {x, divisor});
}

Expr reduce_rest(const Polynomial& rest, int64_t modulus) {
  const Expr x = rest.expr();
  const int64_t period = floor_div(x->low, modulus);
  if (period == floor_div(x->high, modulus)) return x - period * modulus;
  if (const auto digits = split_digits(rest, modulus)) {
    // Joining digits here would rebuild the remainder that is being taken apart.
    Polynomial result(digits->fine);
    result.add(digits->coarse % (modulus / digits->unit), digits->unit);
    return result.expr();
  }
  if (const Expr lane = lane_within(rest, modulus)) return (x - lane) % modulus + lane;
  for (const auto& [monomial, coefficient] : rest.terms) {
    const int64_t inner = constant_divisor(monomial, Op::remainder);
    if (inner == 0 || inner % modulus != 0) continue;
    Polynomial wider = rest;
    wider.add(monomial, -coefficient);
    wider.add(monomial->args[0], coefficient);
    return wider.expr() % modulus;
  }
  return make_operation(Op::remainder, i64, {x, modulus});
}

/// One step of long division by a symbolic size.
Expr divide_symbolic(Op op, const Expr& x, const Expr& size) {
  if (size->uses != uses_symbol || !is_safe_divisor(x, size)) return {};
  const Polynomial divisor(size);
  if (divisor.terms.empty()) return {};
  const auto lead = *std::max_element(
      divisor.terms.begin(), divisor.terms.end(), [](const auto& a, const auto& b) {
        return factors_of(a.monomial).size() < factors_of(b.monomial).size();
      });
  Polynomial whole;
  for (const auto& [monomial, coefficient] : Polynomial(x).terms) {
    Exprs factors = factors_of(monomial);
    bool divides = coefficient % lead.coefficient == 0;
    for (const Expr& factor : factors_of(lead.monomial)) {
      const auto place = std::find(factors.begin(), factors.end(), factor);
      divides = divides && place != factors.end();
      if (divides) factors.erase(place);
    }
    if (divides) whole.add(monomial_of(factors), coefficient / lead.coefficient);
  }
  const Expr rest = x - whole.expr() * size;
  if (!is_bounded(rest) || rest->low < 0) return {};
  if (symbolic_high(rest - size) < 0) return op == Op::remainder ? rest : whole.expr();
  if (op == Op::remainder) return make_operation(op, i64, {rest, size});
  whole.add(make_operation(op, i64, {rest, size}));
  return whole.expr();
}

Expr divide(Op op, const Expr& x, const Expr& by) {
  const std::optional<int64_t> divisor = by.known();
  if (!divisor) return divide_symbolic(op, x, by);
  if (*divisor <= 0) return *divisor == 0 ? Expr(0) : Expr();
  auto [whole, rest] = take_multiples(x, *divisor);
  if (!is_bounded(rest.expr())) return {};
  if (op == Op::remainder) return reduce_rest(rest, *divisor);
  whole.add(divide_rest(rest, *divisor));
  return whole.expr();
}

Expr is_negative(const Expr& x) {
  if (!is_bounded(x)) return {};
  if (symbolic_high(x) < 0) return truth(true);
  if (symbolic_high(-x) <= 0) return truth(false);
  Polynomial sum(x);
  if (const auto digits = split_digits(sum, 0)) return is_negative(digits->coarse);
  const int64_t limit = -sum.offset;
  sum.offset = 0;
  return make_operation(Op::less, boolean, {sum.expr(), limit});
}

}  // namespace

Expr simplify_index(Op op, const Expr& a, const Expr& b) {
  if (op == Op::add || op == Op::subtract) return sum_of(a, b, op == Op::add ? 1 : -1);
  if (op == Op::multiply) return product_of(a, b);
  if (!is_bounded(a) || !is_bounded(b)) return {};
  switch (op) {
    case Op::floor_divide:
    case Op::remainder: return divide(op, a, b);
    case Op::less: return is_negative(a - b);
    case Op::less_equal: return is_negative(a - b - 1);
    case Op::minimum:
    case Op::maximum:
      if (symbolic_high(a - b) <= 0) return op == Op::minimum ? a : b;
      if (symbolic_high(b - a) <= 0) return op == Op::minimum ? b : a;
      return {};
    case Op::equal:
    case Op::not_equal: {
      const Expr difference = a - b;
      if (!difference.known() && difference->low <= 0 && difference->high >= 0) return {};
      return truth((difference.known() == 0) == (op == Op::equal));
    }
    default: return {};
  }
}

}  // namespace frit::ir
