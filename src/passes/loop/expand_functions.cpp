#include "passes/loop/elementary.hpp"
#include "passes/loop/rewriter.hpp"

namespace frit::passes {

LoopPass expand_functions(bool has_f64, NativeExp native_exp) {
  const auto run = [=](ir::Function& function) {
    const bool keeps_exp = native_exp == NativeExp::always ||
                           (native_exp == NativeExp::for_narrow_results && function.narrow_results);
    return Rewriter::apply(function, [&](const ir::Expr& operation, Rewriter&) {
      if (keeps_exp && operation->op == ir::Op::exp && operation->dtype == f32) return ir::Expr();
      const ir::Expr expanded = expand_elementary(operation, has_f64);
      return expanded == operation ? ir::Expr() : expanded;
    });
  };
  return {"expand_functions", run};
}

}  // namespace frit::passes
