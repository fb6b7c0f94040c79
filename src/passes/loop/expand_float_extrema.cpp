#include <cmath>

#include "passes/loop/rewriter.hpp"

namespace frit::passes {

LoopPass expand_float_extrema() {
  return Rewriter::pass("expand_float_extrema", [](const ir::Expr& operation, Rewriter&) {
    const bool least = operation->op == ir::Op::minimum;
    if (!is_float(operation->dtype) || (!least && operation->op != ir::Op::maximum))
      return ir::Expr();
    const ir::Expr& a = operation->args[0];
    const ir::Expr& b = operation->args[1];
    // Against a number, one comparison is enough: it fails for a NaN, which is then chosen.
    if (b->op == ir::Op::constant && !std::isnan(b->scalar.real))
      return select(least ? less_equal(b, a) : less_equal(a, b), b, a);
    return select((least ? less(a, b) : less(b, a)) | ir::apply(ir::Op::not_equal, {a, a}), a, b);
  });
}

}  // namespace frit::passes
