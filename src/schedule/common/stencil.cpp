#include "schedule/common/stencil.hpp"

#include <algorithm>

namespace frit::schedule {

using ir::Expr;
using ir::Exprs;
using ir::Op;

namespace {

Exprs plane_of(const ir::Kernel& kernel) {
  return {kernel.inner.size() == 2 ? kernel.inner[0] : Expr(0), kernel.inner.back()};
}

Exprs with_batch(const ir::Kernel& kernel, const Exprs& plane) {
  Exprs axes = kernel.outer;
  axes.insert(axes.end(), plane.begin(), plane.end());
  return axes;
}

bool stores_reduction(const ir::Kernel& kernel, const ir::Store& store) {
  return std::ranges::any_of(kernel.reductions, [&](const ir::Reduction& reduction) {
    return ir::depends_on(store.value, reduction.result);
  });
}

/// A kernel for the reductions of a stencil and the stores that use them, which it takes away.
ir::Kernel split_off_reductions(ir::Kernel& kernel) {
  ir::Kernel rest{.pattern = ir::Pattern::reduce,
                  .outer = kernel.outer,
                  .inner = kernel.inner,
                  .reductions = kernel.reductions,
                  .origins = kernel.origins};
  std::erase_if(kernel.stores, [&](const ir::Store& store) {
    if (stores_reduction(rest, store)) rest.stores.push_back(store);
    return stores_reduction(rest, store);
  });
  return rest;
}

/// The tests, clamps and wraps of an axis.
int irregularities(const Exprs& exprs, const Expr& axis) {
  int found = 0;
  ir::visit(exprs, [&](const Expr& expr) {
    const bool bends = is_comparison(expr->op) || expr->op == Op::minimum ||
                       expr->op == Op::maximum || expr->op == Op::remainder;
    if (bends && ir::depends_on(expr, axis) && (expr->uses & ir::uses_load) == 0) ++found;
  });
  return found;
}

ir::Stage inset(ir::Stage stage, int d, int64_t margin) {
  const Expr inner = ir::axis(stage.axes[d]->id, stage.axes[d]->extent - 2 * margin);
  stage.values = ir::substitute(stage.values, {{stage.axes[d], inner + margin}});
  stage.axes[d] = inner;
  return stage;
}

}  // namespace

StencilSteps::StencilSteps(const ir::Kernel& kernel) : stages(kernel.stages) {
  ir::Stage& results = stages.emplace_back(ir::Stage{.axes = plane_of(kernel)});
  for (const ir::Reduction& reduction : kernel.reductions) results.values.push_back(reduction.body);
  for (const ir::Store& store : kernel.stores) {
    (stores_reduction(kernel, store) ? tile_stores : stores).push_back(store);
    if (!stores_reduction(kernel, store)) results.values.push_back(store.value);
  }
  for (const ir::Stage& stage : stages) {
    halo = {std::max(halo[0], stage.halo[0]), std::max(halo[1], stage.halo[1])};
    const Exprs used = ir::collect(stage.values, Op::value);
    std::erase_if(taps.emplace_back(kernel.taps),
                  [&](const ir::Tap& tap) { return std::ranges::count(used, tap.result) == 0; });
  }
}

int64_t StencilSteps::age(int reader, const ir::Tap& tap) const {
  return stages[tap.stage].halo[0] - stages[reader].halo[0] - tap.shift[0];
}

Expr StencilSteps::extent(int stage, int d) const { return ir::extents_of(stages[stage].axes)[d]; }

std::string StencilSchedule::describe() const {
  return fmt::format("stencil(tile={}x{}, threads={})", tile[0], tile[1], threads);
}

void tile_stencil(ir::Program& program, std::vector<ir::Kernel>& kernels, ir::Kernel kernel,
                  const StencilSchedule& schedule) {
  const ir::Offset& tile = schedule.tile;
  kernel.schedule = ir::Schedule(schedule);
  ir::Kernel finish = split_off_reductions(kernel);
  const Exprs plane = plane_of(kernel);
  const Exprs extents = ir::extents_of(plane);
  const Expr across = ir::ceil_div(extents[1], tile[1]);
  const Expr number = ir::axis(kernel.free_axis(), ir::ceil_div(extents[0], tile[0]) * across);
  finish.inner = number.known() ? Exprs() : Exprs{number};
  for (ir::Reduction& reduction : finish.reductions) {
    const DType dtype = reduction.result->dtype;
    const Exprs place = with_batch(kernel, {number});
    const int partial = program.add_buffer(dtype, ir::extents_of(place));
    kernel.stores.push_back({partial,
                             with_batch(kernel, {plane[0] / tile[0] * across + plane[1] / tile[1]}),
                             reduction.result});
    reduction.body = ir::load(partial, dtype, place);
    if (!number.known()) continue;
    for (ir::Store& store : finish.stores)
      store.value = ir::substitute(store.value, {{reduction.result, reduction.body}});
  }
  if (number.known()) {
    finish.pattern = ir::Pattern::map;
    finish.reductions.clear();
  }
  kernels.push_back(std::move(kernel));
  if (!finish.stores.empty()) kernels.push_back(std::move(finish));
}

void expand_stencil(ir::Program& program, std::vector<ir::Kernel>& kernels,
                    const ir::Kernel& kernel) {
  const StencilSteps steps(kernel);
  std::vector<std::vector<int>> buffers;
  const auto loads_for = [&](int reader) {
    const Exprs& plane = steps.stages[reader].axes;
    ir::Bindings loads;
    for (const ir::Tap& tap : steps.taps[reader]) {
      loads[tap.result] =
          ir::load(buffers[tap.stage][tap.value], tap.result->dtype,
                   with_batch(kernel, {plane[0] + tap.shift[0], plane[1] + tap.shift[1]}));
    }
    return loads;
  };
  for (int s = 0; s < steps.last(); ++s) {
    const ir::Stage& stage = steps.stages[s];
    std::vector<int> own;
    for (const Expr& value : ir::substitute(stage.values, loads_for(s))) {
      own.push_back(
          ir::materialize(program, kernels, with_batch(kernel, stage.axes), value, value->dtype));
    }
    buffers.push_back(own);
  }
  ir::Kernel map{.outer = kernel.outer,
                 .inner = kernel.inner,
                 .reductions = kernel.reductions,
                 .stores = kernel.stores,
                 .origins = kernel.origins};
  const ir::Bindings loads = loads_for(steps.last());
  map = map.transformed([&](const Expr& expr) { return ir::substitute(expr, loads); });
  const ir::Kernel reduce = split_off_reductions(map);
  map.outer = with_batch(kernel, kernel.inner);
  map.inner.clear();
  map.reductions.clear();
  for (const ir::Kernel& part : {map, reduce}) {
    if (!part.stores.empty()) kernels.push_back(part);
  }
}

static Exprs tile_grid(const ir::Kernel& kernel, const StencilSteps& steps) {
  const ir::Offset tile = kernel.schedule.as<StencilSchedule>().tile;
  Exprs grid = ir::extents_of(kernel.outer);
  grid.push_back(ir::ceil_div(steps.extent(steps.last(), 0), tile[0]));
  grid.push_back(ir::ceil_div(steps.extent(steps.last(), 1), tile[1]));
  return grid;
}

Expr StencilTile::count_of(const ir::Kernel& kernel, const StencilSteps& steps) {
  return ir::product(tile_grid(kernel, steps));
}

StencilTile::StencilTile(Builder& builder, const Access& access, const ir::Kernel& kernel,
                         const StencilSteps& steps, const Expr& number)
    : size(kernel.schedule.as<StencilSchedule>().tile) {
  Exprs place = ir::unflatten(number, tile_grid(kernel, steps));
  for (int d = 1; d >= 0; --d) {
    origin.at(d) = builder.let(place.back() * size.at(d));
    place.pop_back();
  }
  for (int i = 0; i < count(place); ++i) base.bindings[kernel.outer[i]] = builder.let(place[i]);

  // A GPU's compiler leaves what is the same at every point in the loop, if it has a division.
  const Point batch = base;
  ir::visit(kernel.expressions(), [&](const Expr& expr) {
    const bool is_number = expr->op == Op::load || (is_float(expr->dtype) && !is_leaf(expr->op));
    if (!is_number || (expr->uses & ~(ir::uses_load | ir::uses_symbol)) != 0) return;
    base.bindings[expr] = builder.let(access.value(expr, batch));
  });
}

Point StencilTile::at(const ir::Stage& stage, const Expr& row, const Expr& column,
                      int lanes) const {
  Point point = base;
  point.lanes = lanes;
  point.bindings.merge(ir::bind(stage.axes, {row, lanes > 1 ? column + ir::lane(lanes) : column}));
  return point;
}

Interior::Interior(const ir::Stage& whole) : stage(whole) {
  constexpr int64_t widest_margin = 32;
  for (int d = 0; d < 2; ++d) {
    const Expr axis = stage.axes[d];
    if (axis.known()) continue;
    const auto left = [&](int64_t trial) {
      return irregularities(inset(stage, d, trial).values, axis);
    };
    // What remains has at least two points, or it would be no axis. For a symbolic size that need
    // hold only at the upper bound: `contains` rules out the rest.
    int64_t high = std::min(widest_margin, (axis->extent->high - 2) / 2);
    const int fewest = left(high);
    while (margin.at(d) < high) {
      const int64_t middle = (margin.at(d) + high) / 2;
      if (left(middle) <= fewest) {
        high = middle;
      } else {
        margin.at(d) = middle + 1;
      }
    }
    stage = inset(stage, d, high);
  }
}

Expr Interior::contains(int d, const Expr& coordinate) const {
  if (margin.at(d) == 0) return ir::truth(true);
  return ir::in_range(coordinate - margin.at(d), stage.axes[d]->extent);
}

}  // namespace frit::schedule
