#include <algorithm>

#include "interpret/reference.hpp"
#include "passes/decoding.hpp"
#include "passes/passes.hpp"

namespace frit::passes {

using ir::Expr;

namespace {

/// An infinite factor makes infinities of a sum, but NaNs of its terms.
bool is_finite(const ir::Buffer& buffer) {
  if (!buffer.node) return buffer.data.data && buffer.data.is_finite();
  const auto comes_late = [](const ir::Value& node) {
    return node->primitive == ir::Primitive::input;
  };
  return std::ranges::none_of(ir::topological_order({buffer.node}), comes_late) &&
         interpret::evaluate(buffer.node).is_finite();
}

/// The product `sum * scale`, if that is the kernel's only use of its sum; else null.
Expr sole_product_of(const ir::Kernel& kernel, const Expr& sum) {
  const ir::Exprs roots = kernel.expressions();
  ir::Exprs users;
  ir::visit(roots, [&](const Expr& expr) {
    if (std::ranges::count(expr->args, sum) > 0) users.push_back(expr);
  });
  const bool is_stored_unscaled = std::ranges::count(roots, sum) > 0;
  if (users.size() != 1 || users[0]->op != ir::Op::multiply || is_stored_unscaled) return {};
  return users[0];
}

/// Whether `scale` is a finite constant that varies only along axes that the weights have.
bool fits_weights(const Expr& scale, const Expr& weights, const ir::Buffers& buffers) {
  return scale->op == ir::Op::load && ir::is_constant(scale, buffers) &&
         (scale->uses & ~weights->uses) == 0 && is_finite(buffers[scale->id]);
}

}  // namespace

void fold_scales(ir::Program& program) {
  for (ir::Kernel& kernel : program.kernels) {
    // Scaled weights could leave the range of a narrow type, and an epilogue scales for free there.
    if (kernel.pattern != ir::Pattern::contraction || is_narrow_float(kernel.operand_type) ||
        kernel.operand_type == i8 || !ir::is_constant(kernel.right(), program.buffers) ||
        encoded_source(kernel.right(), program.buffers) != nullptr)
      continue;
    const Expr sum = kernel.reductions[0].result;
    const Expr product = sole_product_of(kernel, sum);
    if (!product) continue;
    const Expr scale = product->args[product->args[0] == sum ? 1 : 0];
    if (!fits_weights(scale, kernel.right(), program.buffers)) continue;
    kernel = kernel.transformed([&](const Expr& expr) {
      return ir::substitute(expr, {{product, sum}});
    });
    kernel.reductions[0].body = kernel.left() * (kernel.right() * scale);
  }
}

}  // namespace frit::passes
