#include "passes/loop/expand_fp8.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>

#include "ir/arithmetic.hpp"
#include "ir/construct.hpp"
#include "passes/loop/bits.hpp"
#include "passes/loop/rewriter.hpp"
#include "support/fp8.hpp"

namespace frit::passes {
namespace {

constexpr int fp8_sign_shift = 24;

ir::Expr bits_of_power(int exponent) {
  return bitcast(ir::number(f32, std::ldexp(1.0, exponent)), u32);
}

/// No f32 on the way is subnormal, since some GPUs take those for zero.
ir::Expr widen_fp8(const ir::Expr& x) {
  using bits::left, bits::word;
  constexpr int quiet_nan = 0x7fc00000;
  const Fp8Format format = fp8_format(x->dtype);
  const ir::Expr whole = cast(bitcast(x, u8), u32);
  const ir::Expr code = whole & word(Fp8Format::sign - 1);
  const ir::Expr moved = left(code, format.dropped_bits());
  const ir::Expr least_normal = bits_of_power(1 - format.bias);
  const ir::Expr subnormal =
      bitcast(bitcast(moved + least_normal, f32) - bitcast(least_normal, f32), u32);
  const ir::Expr finite =
      select(less(code, word(1 << format.fraction_bits)), subnormal, moved + word(format.rebias()));
  const ir::Expr special =
      format.overflow == format.nan
          ? word(quiet_nan)
          : select(equal(code, word(format.overflow)), word(bits::f32_exponent), word(quiet_nan));
  return bitcast(select(less(code, word(format.overflow)), finite, special) |
                     left(whole & word(Fp8Format::sign), fp8_sign_shift),
                 f32);
}

ir::Expr round_to_fp8(const ir::Expr& x, DType dtype) {
  using bits::right, bits::word;
  const Fp8Format format = fp8_format(dtype);
  const int dropped = format.dropped_bits();
  const ir::Expr whole = bitcast(x, u32);
  const ir::Expr size = whole & word(bits::f32_magnitude);
  // The last place of this number is that of a subnormal result, so the addition does the rounding.
  const ir::Expr rounder =
      bits_of_power(format.least_exponent() + std::numeric_limits<float>::digits - 1);
  const ir::Expr subnormal = bitcast(bitcast(size, f32) + bitcast(rounder, f32), u32) - rounder;
  const ir::Expr below_half = word((1 << (dropped - 1)) - 1);
  const ir::Expr normal = right(
      size + (below_half - word(format.rebias())) + (right(size, dropped) & word(1)), dropped);
  ir::Expr code = select(less(size, bits_of_power(1 - format.bias)), subnormal,
                         minimum(normal, word(format.overflow)));
  if (format.nan != format.overflow)
    code = select(less(word(bits::f32_exponent), size), word(format.nan), code);
  return bitcast(cast(code | (right(whole, fp8_sign_shift) & word(Fp8Format::sign)), u8), dtype);
}

/// A leaf, or an operation on leaves, with u8 in the place of the 8-bit floats.
ir::Expr with_bytes(const ir::Expr& expr) {
  const auto has_fp8 = [](const ir::Expr& part) { return is_fp8(part->dtype); };
  if (!has_fp8(expr) && std::ranges::none_of(expr->args, has_fp8)) return expr;
  if (expr->op == ir::Op::constant) return bitcast(expr, u8);
  ir::ExprNode node = *expr;
  for (ir::Expr& arg : node.args) arg = with_bytes(arg);
  if (has_fp8(expr)) {
    node.dtype = u8;
    node.high = ir::highest(u8);
  }
  if (node.op == ir::Op::bitcast) {
    if (node.args[0]->dtype == node.dtype) return node.args[0];
    node.op = ir::Op::cast;
  }
  return ir::make_node(std::move(node));
}

bool hold_as_bytes(std::vector<ir::Statement>& block) {
  bool changed = false;
  const auto change = [&](ir::Expr& expr) {
    const ir::Expr before = std::exchange(expr, with_bytes(expr));
    changed = changed || before != expr;
  };
  for (ir::Statement& statement : block) {
    if (statement.result) change(statement.result);
    std::ranges::for_each(statement.args, change);
    changed = hold_as_bytes(statement.body) || changed;
    changed = hold_as_bytes(statement.otherwise) || changed;
  }
  return changed;
}

ir::Expr expand_fp8_cast(const ir::Expr& operation, Rewriter& /*rewriter*/) {
  if (operation->op != ir::Op::cast) return {};
  const ir::Expr& x = operation->args[0];
  if (is_fp8(x->dtype)) return cast(widen_fp8(x), operation->dtype);
  return is_fp8(operation->dtype) ? round_to_fp8(cast(x, f32), operation->dtype) : ir::Expr();
}

}  // namespace

LoopPass expand_fp8() {
  const auto run = [](ir::Function& function) {
    bool changed = Rewriter::apply(function, expand_fp8_cast);
    for (ir::Memory& memory : function.memories) {
      if (!is_fp8(memory.dtype)) continue;
      memory.dtype = u8;
      changed = true;
    }
    return hold_as_bytes(function.body) || changed;
  };
  return {"expand_fp8", run};
}

}  // namespace frit::passes
