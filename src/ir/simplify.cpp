// The rules that `apply` and `cast` try on every new expression. Those for floats change no
// result, not even a NaN or the sign of a zero.
#include <algorithm>
#include <cmath>

#include "ir/arithmetic.hpp"
#include "ir/construct.hpp"
#include "ir/index.hpp"
#include "ir/traverse.hpp"
#include "support/error.hpp"

namespace frit::ir {
namespace {

const Expr& unsplat(const Expr& expr) { return expr->op == Op::splat ? expr->args[0] : expr; }
bool is_literal(const Expr& expr) { return unsplat(expr)->op == Op::constant; }

bool holds(const Expr& expr, double number) {
  if (!is_literal(expr)) return false;
  const Scalar scalar = unsplat(expr)->scalar;
  if (!is_float(expr->dtype)) return scalar.integer == static_cast<int64_t>(number);
  return scalar.real == number && std::signbit(scalar.real) == std::signbit(number);
}

Expr simplify_float(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::add: return holds(b, -0.0) ? a : holds(a, -0.0) ? b : Expr();
    case Op::subtract: return holds(b, 0.0) ? a : Expr();
    case Op::multiply: return holds(b, 1) ? a : holds(a, 1) ? b : Expr();
    case Op::power: return holds(b, 1) ? a : holds(b, 2) ? a * a : Expr();
    case Op::divide: {
      if (!is_literal(b)) return {};
      int exponent = 0;
      const double divisor = unsplat(b)->scalar.real;
      constexpr int exact_in_f16 = 13;
      if (std::fabs(std::frexp(divisor, &exponent)) != 0.5 || std::abs(exponent) > exact_in_f16)
        return {};
      return a * number(a->dtype, 1 / divisor);
    }
    default: return {};
  }
}

Expr simplify_logic(Op op, const Expr& a, const Expr& b) {
  if (op != Op::bit_and && op != Op::bit_or) return {};
  const double neutral = op == Op::bit_and ? 1 : 0;
  if (a == b || holds(b, neutral) || holds(a, 1 - neutral)) return a;
  if (holds(a, neutral) || holds(b, 1 - neutral)) return b;
  if (op == Op::bit_or) return {};
  if (b->op == Op::bit_and) return (a & b->args[0]) & b->args[1];
  const Exprs known = conjuncts(a);
  return std::find(known.begin(), known.end(), b) != known.end() ? a : Expr();
}

Expr simplify_integer(Op op, const Expr& a, const Expr& b) {
  switch (op) {
    case Op::add:
    case Op::bit_or:
    case Op::bit_xor: return holds(b, 0) ? a : holds(a, 0) ? b : Expr();
    case Op::subtract:
    case Op::shift_left:
    case Op::shift_right: return holds(b, 0) ? a : Expr();
    case Op::multiply:
      return holds(b, 1) || holds(a, 0) ? a : holds(a, 1) || holds(b, 0) ? b : Expr();
    case Op::divide:
    case Op::fmod:
      if (a->dtype != i64 || a->low < 0 || b->low < 0) return {};
      return op == Op::divide ? a / b : a % b;
    case Op::less:
      if (a->dtype == u64 || (a->high >= b->low && a->low < b->high)) return {};
      return splat(truth(a->high < b->low), a->lanes);
    default: return {};
  }
}

Expr simplify_unary(Op op, const Expr& a) {
  if ((op == Op::negate || op == Op::bit_not) && a->op == op) return a->args[0];
  if (op >= Op::floor && op <= Op::trunc && !is_float(a->dtype)) return a;
  if (op == Op::absolute && !is_float(a->dtype) && (!is_signed(a->dtype) || a->low >= 0)) return a;
  if (op == Op::negate && a->dtype == i64 && a->lanes == 1) return a * -1;
  if (op == Op::bit_not && a->op == Op::less && is_bounded(a->args[0]))
    return less_equal(a->args[1], a->args[0]);
  return {};
}

Expr simplify_select(const Expr& condition, const Expr& a, const Expr& b) {
  if (holds(condition, 1) || a == b) return a;
  if (holds(condition, 0)) return b;
  if (a->dtype == boolean && holds(b, 0)) return condition & a;
  if (a->op == Op::load && holds(b, 0)) {
    // A load already gives zero where it is not valid.
    const Exprs guards = conjuncts(a->args[0]);
    const Exprs wanted = conjuncts(condition);
    const auto guarded = [&](const Expr& test) {
      return std::find(guards.begin(), guards.end(), test) != guards.end();
    };
    if (std::all_of(wanted.begin(), wanted.end(), guarded)) return a;
  }
  return {};
}

/// Arithmetic on bool is logic.
Op logical_form(Op op) {
  if (op == Op::add || op == Op::maximum) return Op::bit_or;
  if (op == Op::multiply || op == Op::minimum) return Op::bit_and;
  return op == Op::subtract || op == Op::not_equal ? Op::bit_xor : op;
}

Expr simplify(Op op, const Exprs& args) {
  if (op == Op::select) return simplify_select(args[0], args[1], args[2]);
  if (op == Op::fma) return is_float(args[0]->dtype) ? Expr() : args[0] * args[1] + args[2];
  const Expr& a = args[0];
  const Expr& b = args.back();
  if (a->op == Op::constant && b->op == Op::constant &&
      !(is_unary(op) && op >= Op::floor && !is_float(a->dtype))) {
    return constant(is_comparison(op) ? boolean : a->dtype,
                    compute(op, a->dtype, a->scalar, b->scalar));
  }
  if (is_unary(op)) return simplify_unary(op, a);
  if (is_float(a->dtype)) return simplify_float(op, a, b);
  if (a->dtype == boolean) {
    if (op == Op::less) return ~a & b;
    if (op == Op::less_equal) return ~a | b;
    if (op == Op::equal) return ~apply(Op::bit_xor, args);
    return simplify_logic(op, a, b);
  }
  if (Expr result = simplify_integer(op, a, b)) return result;
  return a->dtype == i64 && a->lanes == 1 ? simplify_index(op, a, b) : Expr();
}

/// Whether every value of `from` survives a cast to `to`.
bool widens(DType from, DType to) {
  if (is_float(from)) return is_float(to) && size_of(to) > size_of(from);
  if (from == boolean) return true;
  return is_integer(to) && size_of(to) > size_of(from) && (is_signed(to) || is_unsigned(from));
}

}  // namespace

Expr apply(Op op, Exprs args) {
  FRIT_ASSERT(count(args) == (is_unary(op) ? 1 : is_binary(op) ? 2 : 3));
  const DType dtype = args.back()->dtype;
  int lanes = 1;
  bool uniform = true;
  for (int i = 0; i < count(args); ++i) {
    FRIT_ASSERT(args[i]->dtype == (op == Op::select && i == 0 ? boolean : dtype));
    lanes = std::max(lanes, args[i]->lanes);
    uniform = uniform && unsplat(args[i])->lanes == 1;
  }
  if (lanes > 1 && uniform) {
    for (Expr& arg : args) arg = Expr(unsplat(arg));
    return splat(apply(op, std::move(args)), lanes);
  }
  for (Expr& arg : args) arg = splat(arg, lanes);
  if (dtype == boolean) op = logical_form(op);
  if (Expr result = simplify(op, args)) return result;
  return make_operation(op, is_comparison(op) ? boolean : dtype, std::move(args));
}

Expr cast(const Expr& operand, DType dtype) {
  if (operand->dtype == dtype) return operand;
  if (operand->op == Op::constant)
    return constant(dtype, convert(operand->scalar, operand->dtype, dtype));
  if (operand->op == Op::splat) return splat(cast(operand->args[0], dtype), operand->lanes);
  if (operand->op == Op::cast) {
    const Expr& inner = operand->args[0];
    const bool fits = is_bounded(inner) && is_integer(operand->dtype) && operand->dtype != u64 &&
                      inner->low >= lowest(operand->dtype) &&
                      inner->high <= highest(operand->dtype);
    if (inner->dtype == dtype && (fits || widens(dtype, operand->dtype))) return inner;
  }
  if (dtype == boolean) return apply(Op::not_equal, {operand, number(operand->dtype, 0)});
  return make_operation(Op::cast, dtype, {operand});
}

Expr bitcast(const Expr& operand, DType dtype) {
  FRIT_ASSERT(size_of(operand->dtype) == size_of(dtype));
  if (!is_float(operand->dtype) && !is_float(dtype)) return cast(operand, dtype);
  if (operand->dtype == dtype) return operand;
  if (operand->op == Op::constant)
    return constant(dtype, reinterpret(operand->scalar, operand->dtype, dtype));
  if (operand->op == Op::splat) return splat(bitcast(operand->args[0], dtype), operand->lanes);
  if (operand->op == Op::bitcast) return bitcast(operand->args[0], dtype);
  return make_operation(Op::bitcast, dtype, {operand});
}

}  // namespace frit::ir
