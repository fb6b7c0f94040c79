#include "passes/loop/elementary.hpp"
#include "passes/loop/fused_math.hpp"

namespace frit::passes {

LoopPass expand_functions_with_fma() {
  const auto run = [](ir::Function& function) {
    using ir::Op;
    fused::Sines sines(function);
    return Rewriter::apply(function, [&](const ir::Expr& operation, Rewriter& rewriter) {
      const Op op = operation->op;
      if (!is_float(operation->dtype) || !(is_transcendental(op) || op == Op::fmod))
        return ir::Expr();
      const ir::Expr& x = operation->args[0];
      const ir::Expr& y = operation->args.back();
      if (op == Op::power) return fused::power(x, y, rewriter);
      if (op == Op::fmod) return fused::fmod(x, y, rewriter);
      if (operation->dtype == f32 && (op == Op::sin || op == Op::cos))
        return fused::single_sine(x, op == Op::cos, rewriter);
      if (operation->dtype == f32) return expand_single(operation);
      switch (op) {
        case Op::exp: return fused::exp(x);
        case Op::expm1: return fused::expm1(x);
        case Op::log: return fused::log(x);
        case Op::log1p: return fused::log1p(x);
        case Op::tanh: return fused::tanh(x);
        case Op::erf: return fused::erf(x);
        case Op::atan2: return fused::atan2(x, y);
        default: return sines(x, op == Op::cos, rewriter);
      }
    });
  };
  return {"expand_functions_with_fma", run};
}

}  // namespace frit::passes
