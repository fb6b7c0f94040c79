#include "passes/loop/rewriter.hpp"

namespace frit::passes {

LoopPass vectorize_scalar_casts() {
  return Rewriter::pass(
      "vectorize_scalar_casts", [](const ir::Expr& operation, Rewriter& rewriter) {
        constexpr int shortest_vector = 4;
        if (operation->op != ir::Op::cast || operation->lanes > 1) return ir::Expr();
        const DType from = operation->args[0]->dtype, to = operation->dtype;
        if (!is_half(from) && !is_half(to) && !(is_float(from) && is_integer(to)))
          return ir::Expr();
        // As a value, or the simplifier would move the conversion back inside the splat.
        return extract(cast(rewriter.let(splat(operation->args[0], shortest_vector)), to), 0);
      });
}

}  // namespace frit::passes
