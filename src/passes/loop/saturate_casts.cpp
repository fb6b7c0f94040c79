#include <cmath>

#include "ir/arithmetic.hpp"
#include "ir/construct.hpp"
#include "passes/loop/rewriter.hpp"

namespace frit::passes {

LoopPass saturate_casts(bool (*saturates)(DType, DType, int)) {
  return Rewriter::pass("saturate_casts", [=](const ir::Expr& operation, Rewriter& rewriter) {
    if (operation->op != ir::Op::cast) return ir::Expr();
    const ir::Expr& x = operation->args[0];
    const DType to = operation->dtype;
    if (!is_float(x->dtype) || !is_integer(to)) return ir::Expr();
    if (saturates != nullptr && saturates(x->dtype, to, x->lanes)) return ir::Expr();
    const int64_t least = is_signed(to) ? ir::lowest(to) : 0;
    const int64_t most = to == u64 ? -1 : ir::highest(to);
    // Both limits are 0 or a power of two, so every float type holds them exactly.
    const int value_bits = 8 * static_cast<int>(size_of(to)) - (is_signed(to) ? 1 : 0);
    const ir::Expr low = ir::number(x->dtype, static_cast<double>(least));
    const ir::Expr above =
        rewriter.compute(less_equal(ir::number(x->dtype, std::ldexp(1.0, value_bits)), x));
    // A NaN fails every test, and so becomes 0.
    const ir::Expr inside =
        rewriter.compute(select(less(low, x) & ~above, x, ir::number(x->dtype, 0)));
    const ir::Expr converted = rewriter.let(ir::make_operation(ir::Op::cast, to, {inside}));
    return select(less_equal(x, low), ir::constant(to, {least}),
                  select(above, ir::constant(to, {most}), converted));
  });
}

}  // namespace frit::passes
