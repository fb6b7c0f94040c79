// Each element of a view's source gets the sum of the elements that show it. Where the view's
// indices can be solved for its axes, that is a reduction of another view, and a convolution's
// gradient is a convolution. Otherwise it is a scatter.
#include <algorithm>
#include <cstdlib>

#include "ir/traverse.hpp"
#include "ops/gradient.hpp"
#include "ops/ops.hpp"
#include "ops/scatter.hpp"

namespace frit::ops {
namespace {

struct AxisTerm {
  Expr axis;
  int64_t step = 0;
};

/// The axes to solve an index for, from the largest step down: all of them if they are the digits
/// of a number, and else the longest. Nothing if the index is not a sum of multiples of axes.
std::optional<std::vector<AxisTerm>> unknowns_of(const Expr& index) {
  std::vector<AxisTerm> terms;
  for (const Expr& axis : ir::collect({index}, Op::axis)) {
    const std::optional<int64_t> step = ir::stride_of(index, axis).value_or(axis).known();
    if (!step) return std::nullopt;
    terms.push_back({axis, *step});
  }
  std::ranges::sort(terms, std::greater(), &AxisTerm::step);
  bool are_digits = true;
  Expr span = 0;
  for (auto term = terms.rbegin(); term != terms.rend(); ++term) {
    are_digits = are_digits && term->step > span->high;
    span = span + (term->axis->extent - 1) * term->step;
  }
  if (are_digits) return terms;
  return std::vector{
      std::ranges::max(terms, {}, [](const AxisTerm& term) { return term.axis->extent->high; })};
}

/// The view's coordinates over the source's axes and then the axes that stay free.
struct Solution {
  Shape shape;
  Exprs coordinates;
  Expr valid = ir::truth(true);
};

std::optional<Solution> solve(const ir::Node& view) {
  const Exprs axes = ir::axes_of(view.shape);
  std::vector<std::vector<AxisTerm>> unknowns;
  std::uint64_t used = 0, solved = 0;
  for (const Expr& index : view.view.indices) {
    const std::optional<std::vector<AxisTerm>> terms = unknowns_of(index);
    if (!terms || (index->uses & used & ir::uses_axes) != 0) return std::nullopt;
    used |= index->uses;
    for (const AxisTerm& term : unknowns.emplace_back(*terms)) solved |= ir::axis_mask({term.axis});
  }
  Solution solution{view.inputs[0]->shape};
  const Exprs source = ir::axes_of(solution.shape);
  ir::Bindings free, all;
  for (const Expr& axis : axes) {
    if (axis.known()) continue;
    const bool is_free = (ir::axis_mask({axis}) & solved) == 0;
    free[axis] = all[axis] = is_free ? ir::axis(count(solution.shape), axis->extent) : Expr(0);
    if (is_free) solution.shape.push_back(axis->extent);
  }
  for (int d = 0; d < count(source); ++d) {
    Expr rest = source[d] - ir::substitute(view.view.indices[d], free);
    for (const auto& [axis, step] : unknowns[d]) {
      if (step < 0) rest = -rest;
      all[axis] = rest / std::abs(step);
      rest = rest % std::abs(step);
      solution.valid = solution.valid & ir::in_range(all[axis], axis->extent);
    }
    solution.valid = solution.valid & ir::equal(rest, 0);
  }
  solution.coordinates = ir::substitute(axes, all);
  solution.valid = solution.valid & ir::substitute(view.view.valid, all);
  return solution;
}

Value scattered(const ir::Node& view, const Value& gradient) {
  Values indices;
  for (const Expr& index : view.view.indices)
    indices.push_back(ir::formula(view.shape, ir::select(view.view.valid, index, 0)));
  return ops::scatter(full(view.inputs[0]->shape, view.dtype, 0),
                      where(ir::formula(view.shape, view.view.valid), gradient, 0), indices,
                      Op::add);
}

}  // namespace

Value through_view(const ir::Node& view, const Value& factor, const Value& other) {
  const auto whole = [&] { return other ? factor * other : factor; };
  if (view.view.inverse)
    return ir::view(whole(), view.inputs[0]->shape,
                    {.indices = *view.view.inverse, .inverse = view.view.indices});
  const std::optional<Solution> solution = solve(view);
  if (!solution) return scattered(view, whole());
  const Axes free = axis_range(view.inputs[0]->rank(), count(solution->shape));
  const Value first = ir::view(factor, solution->shape, {solution->coordinates, solution->valid});
  if (!other) return sum(first, free);
  // A test on this side too would tie weights to the rows of the product, and rule out tiles.
  Exprs clamped = solution->coordinates;
  for (int d = 0; d < view.rank(); ++d)
    clamped[d] = ir::maximum(ir::minimum(clamped[d], view.shape[d] - 1), 0);
  return ir::contract(first, ir::view(other, solution->shape, {clamped}), free);
}

}  // namespace frit::ops
