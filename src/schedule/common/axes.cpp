// Flattens a kernel's accesses and simplifies its axes, the last steps before a skeleton.
#include <algorithm>

#include "schedule/common/access.hpp"

namespace frit::schedule {

using ir::Expr;
using ir::Exprs;
using ir::Kernel;
using ir::Op;

namespace {

/// The quotients and remainders that depend on axes: what makes a walk over them irregular.
Exprs divisions(const Kernel& kernel) {
  Exprs found;
  ir::visit(kernel.expressions(), [&](const Expr& expr) {
    if ((expr->op == Op::floor_divide || expr->op == Op::remainder) &&
        (expr->uses & ir::uses_axes) != 0)
      found.push_back(expr);
  });
  return found;
}

Kernel substituted(const Kernel& kernel, const ir::Bindings& bindings) {
  return kernel.transformed([&](const Expr& expr) { return ir::substitute(expr, bindings); });
}

int unused_axis(const Kernel& kernel, int skip = -1) {
  const std::uint64_t used = ir::axis_mask(kernel.outer) | ir::axis_mask(kernel.inner);
  int id = 0;
  while (((used >> id) & 1U) != 0 || id == skip) ++id;
  return id;
}

bool split_one(Kernel& kernel, Exprs Kernel::*list) {
  for (const Expr& division : divisions(kernel)) {
    const int64_t divisor = division->args[1].known().value_or(0);
    const Exprs& axes = kernel.*list;
    const auto place = std::find(axes.begin(), axes.end(), division->args[0]);
    if (place == axes.end() || divisor < 2 || (*place)->extent->divisor % divisor != 0 ||
        (*place)->extent == divisor)
      continue;
    const Expr high = ir::axis(unused_axis(kernel), (*place)->extent / divisor);
    const Expr low = ir::axis(unused_axis(kernel, high->id), divisor);
    const auto position = place - axes.begin();
    kernel = substituted(kernel, {{*place, high * divisor + low}});
    (kernel.*list)[position] = low;
    (kernel.*list).insert((kernel.*list).begin() + position, high);
    return true;
  }
  return false;
}

void merge_neighbours(Kernel& kernel, Exprs Kernel::*list) {
  for (int i = count(kernel.*list) - 1; i > 0; --i) {
    const Expr high = (kernel.*list)[i - 1];
    const Expr low = (kernel.*list)[i];
    const Expr joined = ir::axis(unused_axis(kernel), high->extent * low->extent);
    const Expr quotient = joined / low->extent;
    const Expr rest = joined % low->extent;
    Kernel merged = substituted(kernel, {{high, quotient}, {low, rest}});
    const Exprs after = divisions(merged);
    if (std::any_of(after.begin(), after.end(),
                    [&](const Expr& expr) { return ir::depends_on(expr, joined); }))
      continue;
    kernel = std::move(merged);
    (kernel.*list)[i - 1] = joined;
    (kernel.*list).erase((kernel.*list).begin() + i);
  }
}

Kernel simplified(Kernel kernel, Exprs Kernel::*list) {
  constexpr std::size_t most_axes = 40;
  while (kernel.outer.size() + kernel.inner.size() < most_axes && split_one(kernel, list)) {
  }
  merge_neighbours(kernel, list);
  return kernel;
}

}  // namespace

Expr flatten_accesses(const Expr& expr, const ir::Buffers& buffers) {
  return ir::rewrite(expr, [&](const Expr& node) {
    if (node->op != Op::load) return node;
    return ir::load(node->id, node->dtype,
                    {buffers.at(node->id).offset({node->args.begin() + 1, node->args.end()})},
                    node->args[0]);
  });
}

Kernel flatten_accesses(const Kernel& kernel, const ir::Buffers& buffers) {
  Kernel flat = kernel;
  flat.feeders.clear();
  flat = flat.transformed([&](const Expr& expr) { return flatten_accesses(expr, buffers); });
  for (const Kernel& part : kernel.feeders) flat.feeders.push_back(flatten_accesses(part, buffers));
  for (ir::Store& store : flat.stores)
    store.indices = {buffers.at(store.buffer).offset(store.indices)};
  return flat;
}

Kernel simplify_axes(const Kernel& kernel) {
  return simplified(simplified(kernel, &Kernel::outer), &Kernel::inner);
}

Kernel simplify_inner_axes(const Kernel& kernel) { return simplified(kernel, &Kernel::inner); }

}  // namespace frit::schedule
