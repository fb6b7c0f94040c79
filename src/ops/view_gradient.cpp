// Each element of a view's source gets the sum of the elements that show it. Where the view's
// indices can be solved for its axes, that is a reduction of another view, and a convolution's
// gradient is a convolution. Otherwise it is a scatter.
#include <algorithm>
#include <cmath>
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
    // Backwards, so that the gradient's windows go the same way as the view's.
    const Expr own = axis->extent - 1 - ir::axis(count(solution.shape), axis->extent);
    const auto slides = [&](const Expr& index) { return ir::depends_on(index, axis); };
    free[axis] = all[axis] = !is_free ? Expr(0)
                             : std::ranges::any_of(view.view.indices, slides)
                                 ? own
                                 : ir::axis(count(solution.shape), axis->extent);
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

/// The axes along which a view repeats its source, if it does nothing else.
std::optional<Axes> broadcast_axes(const ir::Node& view) {
  if (!view.view.valid.is_true() || ir::extents_of(view.view.indices) != view.inputs[0]->shape)
    return {};
  return repeating_axes(view.shape, view.view.indices);
}

Value scattered(const ir::Node& view, const Value& gradient) {
  Values indices;
  for (const Expr& index : view.view.indices)
    indices.push_back(ir::formula(view.shape, ir::select(view.view.valid, index, 0)));
  return ops::scatter(full(view.inputs[0]->shape, view.dtype, 0),
                      where(ir::formula(view.shape, view.view.valid), gradient, 0), indices,
                      Op::add);
}

/// The same views of a source that has a huge number for each infinity, and 0 for each NaN.
Value made_finite(const Value& x) {
  if (x->primitive == ir::Primitive::view) return ir::with_inputs(x, {made_finite(x->inputs[0])});
  const double huge = std::ldexp(1.0, x->dtype == f16 ? 15 : x->dtype == f64 ? 1023 : 127);
  return where(isnan(x), 0, where(isinf(x), sign(x) * huge, x));
}

/// What puts back into sums over `free` all that `made_finite` took from their `valid` terms: NaN
/// where one of those had a NaN, else infinity where one had an infinity, and else 1.
Value restoring_factors(Value terms, const Expr& valid, const Axes& free) {
  const Shape whole = terms->shape;
  ir::ViewMap map{.indices = ir::axes_of(whole), .fill = ir::number(terms->dtype, 1)};
  for (; terms->primitive == ir::Primitive::view; terms = Value(terms->inputs[0])) {
    const ir::Bindings at = ir::bind(ir::axes_of(terms->shape), map.indices);
    map.valid = map.valid & ir::substitute(terms->view.valid, at);
    map.indices = ir::substitute(terms->view.indices, at);
  }
  // Each step spans only the axes that matter to it, so neither grows with a convolution's batch.
  const auto shape_for = [&](std::uint64_t uses) {
    Shape shape;
    for (const Expr& axis : ir::axes_of(whole))
      shape.push_back((axis->uses & uses & ir::uses_axes) != 0 ? axis->extent : Expr(1));
    return shape;
  };
  std::uint64_t uses = map.valid->uses;
  for (const Expr& index : map.indices) uses |= index->uses;
  const Shape tested = shape_for(valid->uses);
  Axes untested = free;
  std::erase_if(untested, [&](int axis) { return tested[axis].known() != 1; });
  const Value ones = full(terms->shape, terms->dtype, 1);
  const Value each = where(isnan(terms), NAN, where(isinf(terms), INFINITY, ones));
  const Value worst = reduction(Op::maximum, ir::view(each, shape_for(uses), map), untested, true);
  return reduction(Op::maximum, where(ir::formula(tested, valid), worst, 1), free);
}

/// One dimension of a source that a window walks with a stride, and the window's tap there.
struct StridedWindow {
  int dimension = 0;
  int64_t stride = 1;
  Expr row, tap;  ///< the tap is 0 where the window has one element
};

std::optional<StridedWindow> find_stride(const ir::Node& view) {
  constexpr int64_t longest_stride = 4;
  for (int d = 0; d < count(view.view.indices); ++d) {
    const Expr& index = view.view.indices[d];
    const Exprs axes = ir::collect({index}, Op::axis);
    const auto terms = unknowns_of(index);
    if (!terms || terms->empty() || axes.size() > 2 || !view.inputs[0]->shape[d].known()) continue;
    const auto [row, stride] = terms->front();
    const Expr tap = axes.size() == 1 ? Expr(0) : axes[axes[0] == row ? 1 : 0];
    if (stride > 1 && stride <= longest_stride && (index - row * stride - tap).known() &&
        ir::extents_of({tap})[0].known() && terms->size() == 1)
      return StridedWindow{d, stride, row, tap};
  }
  return {};
}

/// Places that are a whole number of strides apart meet the same taps. So each such phase gets a
/// contraction of its own, with no terms that are only zeros.
Value through_phases(const ir::Node& view, const StridedWindow& window, const Value& factor,
                     const Value& other) {
  const auto& [d, stride, row, tap] = window;
  const Shape& whole = view.inputs[0]->shape;
  const int64_t first = (view.view.indices[d] - row * stride - tap)->low;
  const int64_t taps = ir::extents_of({tap})[0]->low;
  const Exprs places = ir::axes_of(whole);
  Value total;
  for (int64_t phase = 0; phase < std::min(stride, whole[d]->low); ++phase) {
    const int64_t first_tap = ((phase - first) % stride + stride) % stride;
    if (first_tap >= taps) continue;
    Shape shape = view.shape, source = whole;
    source[d] = ceil_div(whole[d]->low - phase, stride);
    Expr own_tap = 0;
    if (!tap.known())
      own_tap = ir::axis(tap->id, shape[tap->id] = ceil_div(taps - first_tap, stride));
    const ir::Bindings at = ir::bind({tap}, {own_tap * stride + first_tap});
    ir::Node part = view;
    part.shape = shape;
    part.inputs = {ir::input(view.dtype, source)};
    part.view.indices = ir::substitute(view.view.indices, at);
    part.view.indices[d] = row + own_tap + (first + first_tap - phase) / stride;
    part.view.valid = ir::substitute(view.view.valid, at);
    const auto taken = [&](const Value& x) {
      return ir::view(x, shape, {ir::substitute(ir::axes_of(view.shape), at)});
    };
    Exprs indices = places;
    indices[d] = ir::minimum(places[d] / stride, source[d] - 1);
    const Value spread = ir::view(through_view(part, taken(factor), taken(other)), whole,
                                  {indices, ir::equal(places[d] % stride, phase)});
    total = total ? total + spread : spread;
  }
  return total ? total : full(whole, factor->dtype, 0);
}

}  // namespace

std::optional<Axes> repeating_axes(const Shape& shape, Exprs indices) {
  const Exprs axes = ir::axes_of(shape);
  std::erase(indices, Expr(0));
  Axes spread;
  auto next = indices.begin();
  for (int d = 0; d < count(axes); ++d) {
    if (next != indices.end() && *next == axes[d]) {
      ++next;
    } else if (!axes[d].known()) {
      spread.push_back(d);
    }
  }
  return next == indices.end() ? std::optional(spread) : std::nullopt;
}

Value through_pool(const ir::Node& view, const Value& taps, const Value& winners,
                   const Value& gradient) {
  const std::optional<Solution> solution = solve(view);
  if (!solution) return through_view(view, where(equal(taps, winners), gradient, 0));
  const auto seen = [&](const Value& x) {
    return ir::view(x, solution->shape, {solution->coordinates, solution->valid});
  };
  return sum(where(equal(seen(taps), seen(winners)), seen(gradient), 0),
             axis_range(view.inputs[0]->rank(), count(solution->shape)));
}

Value through_view(const ir::Node& view, const Value& factor, const Value& other) {
  const auto whole = [&] { return other ? factor * other : factor; };
  if (view.view.inverse)
    return ir::view(whole(), view.inputs[0]->shape,
                    {.indices = *view.view.inverse, .inverse = view.view.indices});
  // As a plain sum, it can join the kernel that computes its rows.
  if (const std::optional<Axes> spread = other ? std::nullopt : broadcast_axes(view))
    return ir::reshape(sum(factor, *spread), view.inputs[0]->shape);
  const std::optional<Solution> solution = solve(view);
  if (!solution) return scattered(view, whole());
  if (const auto window = other ? find_stride(view) : std::nullopt)
    return through_phases(view, *window, factor, other);
  const Axes free = axis_range(view.inputs[0]->rank(), count(solution->shape));
  const Value first = ir::view(factor, solution->shape, {solution->coordinates, solution->valid});
  if (!other) return sum(first, free);
  // A test on this side too would tie weights to the rows of the product, and rule out tiles.
  Exprs clamped = solution->coordinates;
  for (int d = 0; d < view.rank(); ++d)
    clamped[d] = ir::maximum(ir::minimum(clamped[d], view.shape[d] - 1), 0);
  const Value second = ir::view(other, solution->shape, {clamped});
  if (solution->valid.is_true() || ir::product(solution->shape).known() == 0)
    return ir::contract(first, second, free);
  // So a term that is not valid is 0 times `other`, which must not make a NaN of the sum.
  const Shape& shape = view.inputs[0]->shape;
  if ((solution->valid->uses & ir::uses_axes & ~ir::axis_mask(ir::axes_of(shape))) == 0)
    return where(ir::formula(shape, solution->valid), ir::contract(first, second, free), 0);
  // The factors come first, so that the contraction's kernel can apply them.
  return restoring_factors(second, solution->valid, free) *
         ir::contract(first, made_finite(second), free);
}

}  // namespace frit::ops
