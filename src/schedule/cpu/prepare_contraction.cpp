// Arranges the operands of a contraction for its skeleton.
#include <algorithm>
#include <numeric>

#include "passes/passes.hpp"
#include "schedule/common/axis_lists.hpp"
#include "schedule/cpu/tile.hpp"

namespace frit::schedule::cpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

int64_t volume(const Exprs& axes) { return ir::product(ir::extents_of(axes))->high; }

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
  if (kernel.pattern != ir::Pattern::contraction || ir::is_constant(kernel.right(), buffers))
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
                has_unit_stride(offset, sorted.back()) && sorted.back()->extent->high >= lanes};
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
    const int64_t size = axis->extent->high, step = axis == inner.back() ? last_axis_step : 1;
    int64_t cuts = std::min(size, volume(inner) / shortest / parts);
    while (cuts > 1 && size % (cuts * step) != 0) --cuts;
    parts *= std::max<int64_t>(cuts, 1);
    if (cuts < size) break;
  }
  return parts;
}

}  // namespace

void split_deep_contractions(ir::Program& program, const Target& target) {
  std::vector<ir::Kernel> kernels;
  for (ir::Kernel& kernel : program.kernels) {
    if (is_deep(kernel, program.buffers)) {
      orient(kernel, program.buffers, lane_count(kernel, target));
      pad_left(program, kernels, kernel);
    }
    kernels.push_back(std::move(kernel));
  }
  program.kernels = std::move(kernels);
  passes::split_contractions(program, [&](const ir::Kernel& kernel) {
    return is_deep(kernel, program.buffers) ? even_parts(kernel.inner) : 1;
  });
}

void prepare_contraction(ir::Program& program, std::vector<ir::Kernel>& kernels, ir::Kernel kernel,
                         const Target& target) {
  if (prepare_narrow_contraction(program, kernels, kernel, target)) return;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  ir::Kernel plain = kernel;
  plain.pattern = ir::Pattern::reduce;
  // A staged row must fit in scratch memory.
  constexpr int64_t deepest = int64_t{1} << 20;
  if (axes.columns.empty() || ir::product(ir::extents_of(kernel.inner))->high > deepest)
    return kernels.push_back(std::move(plain));
  // Copied rows are spread over the cache's sets, which pays if they are read often enough.
  constexpr int64_t many_columns = 128;
  if (volume(axes.columns) >= many_columns && !kernel.inner.empty() &&
      kernel.inner.back()->extent->high >= 2 * lane_count(kernel, target) &&
      has_unit_stride(main_offset({kernel.left()}, program.buffers), kernel.inner.back())) {
    kernel.config["staged"] = 1;
  }
  const Expr row = merge_axes(kernel, axes.rows);
  const Expr column = merge_axes(kernel, axes.columns);
  if (kernel.pattern != ir::Pattern::contraction) return kernels.push_back(std::move(plain));
  kernel.outer = axes.batch;
  if (!row.known()) kernel.outer.push_back(row);
  kernel.outer.push_back(column);

  const DType dtype = kernel.left()->dtype;
  const int lanes = lane_count(kernel, target);
  const TileShape tile = choose_tile(ir::extents_of({row})[0], column->extent->high, lanes, target,
                                     variant_of(kernel) % tile_variants);
  const int64_t width = int64_t{tile.vectors} * lanes;
  const Expr panel = ir::axis(kernel.free_axis(), ir::ceil_div(column->extent, width));
  const Expr within = ir::axis(kernel.free_axis() + 1, width);
  const Expr inside = less(panel * width + within, column->extent);
  const Expr element = select(
      inside,
      ir::guard_loads(ir::substitute(kernel.right(), {{column, panel * width + within}}), inside),
      ir::number(dtype, 0));
  Exprs layout = axes.batch;
  std::erase_if(layout, [&](const Expr& axis) { return !ir::depends_on(element, axis); });
  layout.push_back(panel);
  layout.insert(layout.end(), kernel.inner.begin(), kernel.inner.end());
  layout.push_back(within);
  const int packed = ir::materialize(program, kernels, layout, element, dtype);
  kernels.back().origins = kernel.origins;
  layout[layout.size() - kernel.inner.size() - 2] = column / width;
  layout.back() = column % width;
  kernel.reductions[0].body = kernel.left() * ir::load(packed, dtype, layout);
  kernel.config.insert({{"has_rows", row.known() ? 0 : 1},
                        {"tile_rows", tile.rows},
                        {"tile_vectors", tile.vectors}});
  kernels.push_back(std::move(kernel));
}

}  // namespace frit::schedule::cpu
