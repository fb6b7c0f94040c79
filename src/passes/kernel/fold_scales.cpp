#include <algorithm>
#include <cmath>

#include "interpret/reference.hpp"
#include "passes/passes.hpp"

namespace frit::passes {

using ir::Expr;

namespace {

/// An infinite factor makes infinities of a sum, but NaNs of its terms.
bool is_finite(const ir::Buffer& buffer) {
  const ir::Array factors = buffer.node ? interpret::evaluate(buffer.node) : buffer.data;
  for (int64_t position = 0, size = factors.size(); position < size; ++position) {
    if (!std::isfinite(factors.real(position))) return false;
  }
  return true;
}

}  // namespace

void fold_scales(ir::Program& program) {
  for (ir::Kernel& kernel : program.kernels) {
    // Scaled weights could leave the range of a 16-bit type, and an epilogue scales for free there.
    if (kernel.pattern != ir::Pattern::contraction || is_half(kernel.operand_type) ||
        !ir::is_constant(kernel.right(), program.buffers))
      continue;
    const Expr sum = kernel.reductions[0].result;
    const ir::Exprs roots = kernel.expressions();
    ir::Exprs users;
    ir::visit(roots, [&](const Expr& expr) {
      if (std::find(expr->args.begin(), expr->args.end(), sum) != expr->args.end())
        users.push_back(expr);
    });
    if (users.size() != 1 || users[0]->op != ir::Op::multiply ||
        std::find(roots.begin(), roots.end(), sum) != roots.end())
      continue;
    const Expr scale = users[0]->args[users[0]->args[0] == sum ? 1 : 0];
    if (scale->op != ir::Op::load || !ir::is_constant(scale, program.buffers) ||
        (scale->uses & ~kernel.right()->uses) != 0 || !is_finite(program.buffers[scale->id]))
      continue;
    kernel = kernel.transformed([&](const Expr& expr) {
      return ir::substitute(expr, {{users[0], sum}});
    });
    kernel.reductions[0].body = kernel.left() * (kernel.right() * scale);
  }
}

}  // namespace frit::passes
