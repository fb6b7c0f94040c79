// Contractions that are far deeper than they are wide, such as the gradient of a weight.
#include <algorithm>
#include <numeric>

#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/context.hpp"
#include "schedule/cpu/scheduling.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

int64_t volume(const Exprs& axes) { return ir::product(ir::extents_of(axes))->typical; }

/// Lets a window with padding read a padded copy of its source, so that it needs no tests.
void pad_left(ir::Program& program, std::vector<ir::Kernel>& kernels, ir::Kernel& kernel) {
  const Expr left = kernel.left();
  if (left->op != Op::load || ir::collect({left}, Op::load).size() > 1) return;
  const ir::Buffer source = program.buffers[left->id];
  Exprs tests = ir::conjuncts(left->args[0]);
  if (tests.empty()) return;
  Exprs indices(left->args.begin() + 1, left->args.end());
  Exprs axes;
  Exprs places;
  Expr inside = ir::truth(true);
  for (int d = 0; d < count(indices); ++d) {
    std::size_t matched = 0;
    for (const Expr& test : ir::conjuncts(ir::in_range(indices[d], source.shape[d])))
      matched += std::erase(tests, test);
    if (matched > 0 && !source.shape[d].known()) return;
    const int64_t before = matched > 0 ? std::max<int64_t>(-indices[d]->low, 0) : 0;
    axes.push_back(ir::axis(d, matched > 0 ? indices[d]->high + 1 + before : source.shape[d]));
    places.push_back(axes[d] - before);
    indices[d] = indices[d] + before;
    if (matched > 0) inside = inside & ir::in_range(places[d], source.shape[d]);
  }
  constexpr int64_t fewest_reads = 2;
  if (!tests.empty() || volume(ir::collect({left}, Op::axis)) / fewest_reads < volume(axes)) return;
  const int padded = ir::materialize(program, kernels, axes,
                                     ir::load(left->id, left->dtype, places, inside), left->dtype);
  Exprs& walk = kernels.back().outer;
  walk = sorted_by_stride(walk, source.offset(places));
  std::vector<int> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, {}, [&](int d) { return std::ranges::find(walk, axes[d]); });
  program.buffers[padded].strides = ir::dense_strides(ir::extents_of(axes), order);
  kernels.back().origins = kernel.origins;
  kernel.reductions[0].body = ir::load(padded, left->dtype, indices) * kernel.right();
}

/// Whether both operands are computed at run time and dwarf the result, as in a weight's gradient.
bool is_deep(const ir::Kernel& kernel, const ir::Buffers& buffers) {
  constexpr int64_t shallowest = 768;
  constexpr int64_t widest = 256;
  if (kernel.pattern != ir::Pattern::contraction || !kernel.schedule.empty() ||
      ir::is_constant(kernel.right(), buffers))
    return false;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const int64_t rows = volume(axes.rows), columns = volume(axes.columns);
  const int64_t depth = ir::product(ir::extents_of(kernel.inner)).known().value_or(0);
  return std::min(rows, columns) > 1 && std::min(rows, columns) <= widest &&
         depth >= std::max(shallowest, 2 * std::max(rows, columns));
}

/// Puts the operand that is cheaper to pack on the right, and walks both as they lie in memory.
void orient(ir::Kernel& kernel, const ir::Buffers& buffers, int lanes) {
  // In the time of as many multiply-adds, an element is copied with its neighbours, or alone.
  constexpr int64_t copying = 64, gathering = 256;
  struct Side {
    Expr operand;
    Exprs axes;
    bool has_vectors;
  };
  const auto side = [&](const Expr& operand, const Exprs& axes) {
    const Expr offset = main_offset({operand}, buffers);
    const Exprs sorted = sorted_by_stride(axes, offset);
    return Side{operand, sorted,
                has_unit_stride(offset, sorted.back()) && sorted.back()->extent->typical >= lanes};
  };
  const auto cost = [&](const Side& left, const Side& right) {
    const int64_t rows = volume(left.axes);
    return (rows + (right.has_vectors ? copying : gathering)) *
               round_up(volume(right.axes), lanes) +
           rows * (left.operand->op == Op::load ? 0
                   : left.has_vectors           ? gathering
                                                : copying);
  };
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  Side left = side(kernel.left(), axes.rows), right = side(kernel.right(), axes.columns);
  if (cost(right, left) < cost(left, right)) std::swap(left, right);
  kernel.reductions[0].body = left.operand * right.operand;
  kernel.outer = joined(joined(axes.batch, left.axes), right.axes);
}

/// The most parts of at least a block's depth that need no masks.
int64_t even_parts(const Exprs& inner) {
  constexpr int64_t shortest = 384;
  constexpr int64_t last_axis_step = 64;  // split_contractions cuts no finer
  int64_t parts = 1;
  for (const Expr& axis : inner) {
    const int64_t size = axis->extent->typical, step = axis == inner.back() ? last_axis_step : 1;
    int64_t cuts = std::min(size, volume(inner) / shortest / parts);
    while (cuts > 1 && size % (cuts * step) != 0) --cuts;
    parts *= std::max<int64_t>(cuts, 1);
    if (cuts < size) break;
  }
  return parts;
}

}  // namespace

void orient_deep_contractions(ir::Program& program, const Target& target) {
  passes::replace_kernels(program, [&](ir::Kernel kernel, std::vector<ir::Kernel>& kernels) {
    if (is_deep(kernel, program.buffers)) {
      orient(kernel, program.buffers, lane_count(kernel, target));
      pad_left(program, kernels, kernel);
    }
    kernels.push_back(std::move(kernel));
  });
}

int64_t depth_parts(const ir::Kernel& kernel, const ir::Buffers& buffers) {
  return is_deep(kernel, buffers) ? even_parts(kernel.inner) : 1;
}

}  // namespace frit::schedule::cpu
