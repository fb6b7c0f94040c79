#include "backends/cuda/byte_casts.hpp"

#include <cmath>
#include <optional>
#include <utility>

#include "ir/arithmetic.hpp"

namespace frit::codegen::cuda {
namespace {

using ir::Expr;
using ir::Op;

/// The floats around it are the integers, and it is even.
constexpr double rounder = 0x1.8p23;
constexpr double largest_shift = 1024;

/// An expression as a term plus a small whole number, which may be 0.
std::pair<Expr, double> split_shift(const Expr& expr) {
  if ((expr->op != Op::add && expr->op != Op::subtract) || expr->args[1]->op != Op::constant)
    return {expr, 0};
  const double number = cast(expr->args[1], f64)->scalar.real;
  if (!(std::abs(number) <= largest_shift) || number != std::floor(number)) return {expr, 0};
  return {expr->args[0], expr->op == Op::add ? number : -number};
}

/// round(x) + shift where x is below 2^22 in size, and else a number of its sign that is as large.
/// Unlike an addition, a subtraction is never fused with the product before it.
Expr round_by_adding(const Expr& x, double shift) {
  return (x - ir::number(f32, -rounder)) - ir::number(f32, rounder - shift);
}

/// The argument of the rounding and the zero point, if `bytes` are quantised with one that is not
/// 0. Without one, a single instruction rounds, saturates and packs.
std::optional<std::pair<Expr, double>> as_shifted_rounding(const Expr& bytes) {
  if (bytes->op != Op::cast || !is_byte(bytes->dtype) || bytes->args[0]->dtype != f32) return {};
  const auto [whole, zero] = split_shift(bytes->args[0]);
  if (whole->op != Op::round || zero == 0) return {};
  return std::pair(whole->args[0], zero);
}

Expr cheap_quantization(const Expr& expr) {
  const auto rounding = as_shifted_rounding(expr);
  return rounding ? cast(round_by_adding(rounding->first, rounding->second), expr->dtype) : expr;
}

Expr cheap_dequantization(const Expr& expr) {
  if (expr->op != Op::cast || expr->dtype != f32 || expr->args[0]->dtype != i32) return expr;
  const auto [wide, shift] = split_shift(expr->args[0]);
  if (wide->op != Op::cast || !is_byte(wide->args[0]->dtype)) return expr;
  const Expr& bytes = wide->args[0];
  const auto rounding = as_shifted_rounding(bytes);
  if (!rounding || bytes->dtype != u8) return cast(bytes, f32) - ir::number(f32, 0 - shift);
  // What is quantised only to be dequantised stays a float. A NaN becomes the lowest level.
  const auto& [x, zero] = *rounding;
  const Expr low = ir::number(f32, -zero);
  const Expr high = ir::number(f32, static_cast<double>(ir::highest(u8)) - zero);
  return round_by_adding(minimum(select(less(low, x), x, low), high), zero + shift);
}

/// ptxas folds a maximum with 0 into a conversion to u8, as an instruction that GPUs reject. The
/// conversion needs no such maximum, and an addition too small to matter hides what might be one.
Expr without_folded_relu(const Expr& expr) {
  if (expr->op != Op::cast || expr->dtype != u8 || expr->args[0]->dtype != f32) return expr;
  const bool rounds = expr->args[0]->op == Op::round;
  Expr x = rounds ? expr->args[0]->args[0] : expr->args[0];
  if (x->op == Op::maximum && x->args[1] == ir::number(f32, 0)) x = Expr(x->args[0]);
  if (x->op == Op::maximum || x->op == Op::minimum || x->op == Op::select)
    x = x + ir::number(f32, 0x1p-30);
  return cast(rounds ? ir::apply(Op::round, {x}) : x, u8);
}

/// A register has 32 bits, and would be cut back to a byte after each step.
void widen_extrema(ir::Kernel& kernel) {
  if (kernel.pattern != ir::Pattern::reduce || kernel.reductions.size() != 1) return;
  const ir::Reduction narrow = kernel.reductions[0];
  if (!is_byte(narrow.body->dtype) || (narrow.op != Op::maximum && narrow.op != Op::minimum) ||
      ir::product(ir::extents_of(kernel.inner))->low == 0)
    return;
  const Expr result = ir::value(narrow.result->id, i32);
  kernel = kernel.transformed([&](const Expr& expr) {
    return ir::substitute(expr, {{narrow.result, cast(result, narrow.result->dtype)}});
  });
  kernel.reductions[0] = {narrow.op, cast(narrow.body, i32), result};
}

}  // namespace

void cheapen_byte_casts(ir::Program& program) {
  for (ir::Kernel& kernel : program.kernels) {
    if (kernel.stores.empty()) continue;
    widen_extrema(kernel);
    for (ir::Store& store : kernel.stores) {
      if (program.buffers[store.buffer].constant) continue;
      store.value = ir::rewrite(ir::rewrite(store.value, cheap_dequantization), cheap_quantization);
    }
    if (program.buffers[kernel.stores.at(0).buffer].constant) continue;
    kernel =
        kernel.transformed([](const Expr& root) { return ir::rewrite(root, without_folded_relu); });
  }
}

}  // namespace frit::codegen::cuda
