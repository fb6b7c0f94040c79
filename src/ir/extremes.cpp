#include "ir/extremes.hpp"

#include "ir/construct.hpp"

namespace frit::ir {
namespace {

Extremes quotient(const Extremes& x, const Expr& divisor) {
  return {x.least / divisor, x.most / divisor};
}

Extremes rest(const Extremes& x, const Expr& divisor) {
  const Expr wraps = less(x.least / divisor, x.most / divisor);
  return {select(wraps, 0, x.least % divisor), select(wraps, divisor - 1, x.most % divisor)};
}

class Bounder {
 public:
  void set(const Expr& axis, const Extremes& range) {
    if (axis->op != Op::axis) return;
    known_[axis] = range;
    moving_ |= axis_mask({axis});
  }

  Extremes operator()(const Expr& expr) {
    if (!moves(expr)) return {expr, expr};
    if (const auto found = known_.find(expr); found != known_.end()) return found->second;
    const Extremes result = derive(expr);
    return known_[expr] = result;
  }

 private:
  [[nodiscard]] bool moves(const Expr& expr) const { return (expr->uses & moving_) != 0; }

  Extremes derive(const Expr& expr) {
    const Op op = expr->op;
    if (op == Op::minimum || op == Op::maximum || (op == Op::add && is_bounded(expr))) {
      const Extremes a = (*this)(expr->args[0]), b = (*this)(expr->args[1]);
      return {apply(op, {a.least, b.least}), apply(op, {a.most, b.most})};
    }
    if (op == Op::multiply && is_bounded(expr)) {
      const int fixed = moves(expr->args[0]) ? 1 : 0;
      const Expr& factor = expr->args[fixed];
      const Extremes x = (*this)(expr->args[1 - fixed]);
      if (!moves(factor) && factor->low >= 0) return {x.least * factor, x.most * factor};
      if (!moves(factor) && factor->high <= 0) return {x.most * factor, x.least * factor};
    }
    if ((op == Op::floor_divide || op == Op::remainder) && !moves(expr->args[1]) &&
        expr->args[1]->low >= 0) {
      return (op == Op::remainder ? rest : quotient)((*this)(expr->args[0]), expr->args[1]);
    }
    return {expr->low, expr->high};
  }

  std::unordered_map<Expr, Extremes, ExprHash> known_;
  std::uint64_t moving_ = 0;
};

}  // namespace

Extremes extremes_of(const Expr& index, const Exprs& axes, const Extremes& positions) {
  Bounder bounder;
  const Exprs extents = extents_of(axes);
  Extremes digits = positions;
  for (int d = count(axes) - 1; d >= 0; --d) {
    bounder.set(axes[d], d == 0 ? digits : rest(digits, extents[d]));
    digits = quotient(digits, extents[d]);
  }
  return bounder(index);
}

Extremes extremes_of(const Expr& index, const Exprs& axes) {
  Bounder bounder;
  for (const Expr& axis : axes) bounder.set(axis, {0, extents_of({axis})[0] - 1});
  return bounder(index);
}

}  // namespace frit::ir
