#include "schedule/gpu/prepare.hpp"

#include <cmath>

#include "schedule/gpu/block.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {

using ir::Expr;
using ir::Op;

Expr move_scale(Expr& operand, Expr result) {
  const auto is_scale = [](const Expr& expr) {
    return expr->op == Op::constant && is_float(expr->dtype) && std::isnormal(expr->scalar.real);
  };
  while (operand->op == Op::multiply || operand->op == Op::divide) {
    const int place = operand->op == Op::multiply && is_scale(operand->args[0]) ? 0 : 1;
    if (!is_scale(operand->args[place])) break;
    result = ir::apply(operand->op, {result, operand->args[place]});
    operand = Expr(operand->args[1 - place]);
  }
  return result;
}

void prepare(ir::Program& program, const Target& target) {
  std::vector<ir::Kernel> kernels;
  for (ir::Kernel& kernel : program.kernels) {
    if (kernel.pattern == ir::Pattern::stencil) {
      prepare_stencil(program, kernels, kernel, target);
      continue;
    }
    const std::size_t first = kernels.size();
    if (kernel.pattern == ir::Pattern::contraction) {
      prepare_contraction(kernel, program, kernels, target);
    } else if (kernel.pattern == ir::Pattern::attention) {
      prepare_attention(kernel, program, kernels, target);
    }
    for (std::size_t i = first; i < kernels.size(); ++i) kernels[i].origins = kernel.origins;
    kernels.push_back(std::move(kernel));
  }
  program.kernels = std::move(kernels);
  // An output that shares an input's memory is written after the last read of that input.
  for (ir::Buffer& buffer : program.buffers)
    buffer.settled =
        buffer.constant || (target.overlaps_launches && buffer.role == ir::Role::input);
}

}  // namespace frit::schedule::gpu
