#include "schedule/common/encoded_operand.hpp"

#include <algorithm>
#include <numeric>

#include "schedule/common/axis_lists.hpp"
#include "support/error.hpp"

namespace frit::schedule {

using ir::Expr;
using ir::Exprs;
using ir::Op;

namespace {

/// Stands for a code that a skeleton has taken from its word. The id is above those of the results
/// of reductions, and below the builder's values.
Expr code_stand_in() { return ir::value(900, u32); }

bool is_zero(const Expr& expr) { return expr == ir::number(expr->dtype, 0); }

}  // namespace

Expr pair_of(const Expr& position) {
  constexpr int half = codes_per_pairing / 2;
  return position / codes_per_pairing * half + position % half;
}

Expr half_of(const Expr& position) { return position / (codes_per_pairing / 2) % 2; }

int64_t period_along(const Expr& expr, const Expr& axis) {
  if (!ir::depends_on(expr, axis)) return 0;
  if (expr == axis) return 1;
  if (expr->op == Op::floor_divide && expr->args[0] == axis)
    return expr->args[1].known().value_or(1);
  int64_t period = 0;
  for (auto arg = expr->args.begin(); arg != expr->args.end() && period != 1; ++arg)
    period = std::gcd(period, period_along(*arg, axis));
  return period;
}

EncodedOperand::EncodedOperand(const Expr& right, const Exprs& columns, const Exprs& inner,
                               const ir::Buffers& buffers, int finest_group)
    : finest_group_(finest_group),
      column_(ir::axis(ir::max_axes - 2, size_of(columns))),
      depth_(ir::axis(ir::max_axes - 1, size_of(inner))) {
  ir::Bindings flat = ir::bind(columns, ir::unflatten(column_, ir::extents_of(columns)));
  flat.merge(ir::bind(inner, ir::unflatten(depth_, ir::extents_of(inner))));
  const Expr whole = ir::substitute(right, flat);
  const Exprs loads = ir::collect({whole}, Op::load);
  const auto first = std::ranges::find_if(
      loads, [&](const Expr& load) { return buffers[load->id].stored_by == packed_codes; });
  FRIT_ASSERT(first != loads.end());
  memory = (*first)->id;
  first_offset_ = ir::substitute((*first)->args[1], {{depth_, 0}});
  code_ = *first;
  const bool is_in_words = buffers[memory].dtype == u32;
  if (is_in_words) {
    const Exprs masked = ir::collect({whole}, Op::bit_and);
    code_ = *std::ranges::find_if(masked, [&](const Expr& expr) { return reads_code(expr); });
  }
  factor(whole);
  level_is_code = level_ == cast(code_, f32);
  if (is_in_words) level_ = ir::substitute(level_, {{code_, code_stand_in()}});
}

bool EncodedOperand::reads_code(const Expr& expr) const {
  return std::ranges::any_of(ir::collect({expr}, Op::load),
                             [&](const Expr& load) { return load->id == memory; });
}

bool EncodedOperand::take_group_constant(const Expr& expr) {
  const int64_t period = period_along(expr, depth_);
  if (reads_code(expr) || period % finest_group_ != 0) return false;
  group = std::gcd(group, period);
  return true;
}

void EncodedOperand::factor(const Expr& expr) {
  const Exprs& args = expr->args;
  if (expr->op == Op::cast && is_integer(args[0]->dtype) &&
      (expr->dtype == f32 ||
       (is_integer(expr->dtype) && expr->low == args[0]->low && expr->high == args[0]->high)))
    return factor(args[0]);
  if (expr->op == Op::select && is_zero(args[2]) && take_group_constant(args[0])) {
    factor(args[1]);
    scale = select(args[0], scale ? scale : ir::number(f32, 1), ir::number(f32, 0));
    if (offset) offset = select(args[0], offset, ir::number(f32, 0));
    return;
  }
  const bool adds = (expr->op == Op::add || expr->op == Op::subtract) &&
                    (expr->dtype == f32 || expr->dtype == i32);
  const bool multiplies = expr->op == Op::multiply && expr->dtype == f32;
  const int side = (adds || multiplies) && expr->op != Op::subtract && reads_code(args[1]) ? 1 : 0;
  if ((!adds && !multiplies) || !take_group_constant(args[1 - side])) {
    level_ = cast(expr, f32);
    return;
  }
  factor(args[side]);
  const Expr other = cast(args[1 - side], f32);
  if (multiplies) {
    scale = scale ? scale * other : other;
    if (offset) offset = offset * other;
    return;
  }
  const Expr term = expr->op == Op::subtract ? -other : other;
  Expr& sum = scale ? offset : zero;
  sum = sum ? sum + term : term;
}

Point EncodedOperand::at(Point batch, const Expr& column, const Expr& depth) const {
  batch.bindings[column_] = column;
  batch.bindings[depth_] = depth;
  if (depth_->extent->low % codes_per_run != 0) batch.valid = less(depth, depth_->extent);
  return batch;
}

Expr EncodedOperand::start(const Access& access, const Point& batch, const Expr& column) const {
  Point point{batch.bindings};
  point.bindings[column_] = column;
  return access.value(first_offset_, point);
}

Expr EncodedOperand::level(const Access& access, Point point, const Expr& code) const {
  if (code && level_is_code) return cast(cast(code, i32), f32);
  if (code) point.bindings[code_stand_in()] = code;
  return access.value(level_, point);
}

}  // namespace frit::schedule
