#include <algorithm>

#include "passes/passes.hpp"

namespace frit::passes {
namespace {

using ir::Expr;

/// Cuts `heads` into groups of `size`, if the keys and values then depend on the group alone.
bool cut_into_groups(ir::Kernel& kernel, const Expr& heads, int64_t size) {
  const int64_t total = heads->extent.known().value_or(0);
  if (size < 2 || total <= size || total % size != 0) return false;
  const Expr group = ir::axis(kernel.free_axis(), total / size);
  const Expr member = ir::axis(kernel.free_axis() + 1, size);
  ir::Kernel cut = kernel.transformed([&](const Expr& expr) {
    return ir::substitute(expr, {{heads, group * size + member}});
  });
  const ir::Attention& attention = cut.attention.value();
  if (ir::depends_on(attention.key, member) || ir::depends_on(attention.value, member))
    return false;
  const auto place = std::ranges::find(cut.outer, heads);
  *place = member;
  cut.outer.insert(place, group);
  kernel = std::move(cut);
  return true;
}

}  // namespace

void group_heads(ir::Program& program) {
  for (ir::Kernel& kernel : program.kernels) {
    if (!kernel.attention || kernel.attention->weight) continue;
    for (const Expr& quotient : ir::collect({kernel.attention->key}, ir::Op::floor_divide)) {
      const Expr& heads = quotient->args[0];
      if (std::ranges::count(kernel.outer, heads) == 1 &&
          cut_into_groups(kernel, heads, quotient->args[1].known().value_or(0)))
        break;
    }
  }
}

}  // namespace frit::passes
