#include "ir/reach.hpp"

#include <algorithm>

#include "support/error.hpp"

namespace frit::ir {

Expr Reach::magnitude(const Expr& expr) { return maximum(bound(expr, true), bound(expr, false)); }

Expr Reach::derive(const Expr& expr, bool above) {
  const Exprs& args = expr->args;
  switch (expr->op) {
    case Op::axis: return expr->extent;
    case Op::add: return bound(args[0], above) + bound(args[1], above);
    case Op::multiply: return magnitude(args[0]) * magnitude(args[1]);
    case Op::floor_divide: {
      const Expr divisor = (args[1]->uses & ~uses_symbol) == 0 ? maximum(args[1], 1) : 1;
      return maximum(bound(args[0], above), 0) / divisor + 1;
    }
    case Op::remainder: return bound(args[1], true);
    case Op::select: return maximum(bound(args[1], above), bound(args[2], above));
    case Op::minimum:
    case Op::maximum:
      return apply((expr->op == Op::maximum) == above ? Op::maximum : Op::minimum,
                   {bound(args[0], above), bound(args[1], above)});
    case Op::bit_and: return bound(args[args[0]->low >= 0 && args[0]->ceiling != 0 ? 0 : 1], true);
    // A plain bound that happens to equal a ceiling.
    default: return above ? expr->high : -expr->low;
  }
}

Expr Reach::bound(const Expr& expr, bool above) {
  const int64_t plain = above ? expr->high : -std::max(expr->low, -2 * wide_ceiling);
  // A clamp with a wide end can have a narrow one too.
  if (plain != narrow_ceiling && !(above ? expr->is_open_above() : expr->is_open_below()))
    return plain;
  if ((expr->uses & ~uses_symbol) == 0) return above ? expr : -expr;
  Bindings& known = known_.at(above ? 1 : 0);
  if (const auto found = known.find(expr); found != known.end()) return found->second;
  Expr result = derive(expr, above);
  return known[expr] = result;
}

void Reach::add(const Exprs& roots, int64_t ceiling) {
  ir::visit(roots, [&](const Expr& expr) {
    const bool can_grow = expr->op == Op::add || expr->op == Op::multiply || expr->op == Op::symbol;
    if (expr->ceiling != ceiling || !can_grow) return;
    for (const bool above : {true, false}) {
      if (!(above ? expr->is_open_above() : expr->is_open_below())) continue;
      const Expr limit = bound(expr, above);
      if (listed_.insert(limit).second) bounds_.push_back(limit);
    }
  });
}

void Reach::add(const Graph& graph) {
  Exprs roots;
  for (const Value& node : topological_order(roots_of(graph))) {
    for (const Expr& expr : expressions_of(*node)) roots.push_back(expr);
  }
  add(roots, wide_ceiling);
}

void Reach::add(const Kernel& kernel, const Buffers& buffers, int64_t ceiling) {
  Exprs roots = kernel.expressions();
  for (const Expr& load : collect(roots, Op::load))
    roots.push_back(buffers[load->id].offset({load->args.begin() + 1, load->args.end()}));
  for (const Store& store : kernel.stores)
    roots.push_back(buffers[store.buffer].offset(store.indices));
  for (const Exprs* axes : {&kernel.outer, &kernel.inner})
    roots.push_back(product(extents_of(*axes)));
  add(roots, ceiling);
  for (const Kernel& feeder : kernel.feeders) add(feeder, buffers, ceiling);
}

void Reach::add(const Program& program, int64_t ceiling) {
  for (const Kernel& kernel : program.kernels) add(kernel, program.buffers, ceiling);
}

}  // namespace frit::ir
