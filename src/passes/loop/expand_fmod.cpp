#include "passes/loop/elementary.hpp"
#include "passes/loop/rewriter.hpp"

namespace frit::passes {

LoopPass expand_fmod() {
  return Rewriter::pass("expand_fmod", [](const ir::Expr& operation, Rewriter& rewriter) {
    if (operation->op != ir::Op::fmod || !is_float(operation->dtype)) return ir::Expr();
    constexpr int no_unrolling = 1;
    const LongDivision division(operation->args[0], operation->args[1]);
    const ir::Expr rest = rewriter.declare(division.start());
    const ir::Expr places = rewriter.compute(division.bits());
    rewriter.loop(
        places, division.most_bits(), division.bits_per_step(), no_unrolling,
        [&](const ir::Expr& done) { rewriter.assign(rest, division.step(rest, places - done)); });
    return division.result(rest);
  });
}

}  // namespace frit::passes
