#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/operand.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/split_operand.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;
using ir::Op;

/// Roughly the instructions that one result's stores take.
int count_operations(const Exprs& exprs) {
  constexpr int transcendental_cost = 10;
  constexpr int division_cost = 6;
  int operations = 0;
  ir::visit(exprs, [&](const Expr& expr) {
    if (!is_float(expr->dtype) || is_leaf(expr->op)) return;
    operations += is_transcendental(expr->op) ? transcendental_cost
                  : expr->op == Op::divide    ? division_cost
                                              : 1;
  });
  return operations;
}

void add_epilogue(Problem& problem, const ir::Kernel& kernel, const ir::Buffers& buffers) {
  const auto bytes_of = [&](int buffer) {
    return static_cast<int>(size_of(buffers[buffer].dtype));
  };
  Exprs values;
  for (const ir::Store& store : kernel.stores) {
    values.push_back(store.value);
    // The guarded stores of merged contractions take turns.
    if (store.valid.is_true() || values.size() == 1)
      problem.epilogue_bytes += bytes_of(store.buffer);
  }
  const Exprs rows = ir::contraction_axes(kernel).rows;
  for (const Expr& load : ir::collect(values, Op::load)) {
    if (!used_by(load, rows).empty()) problem.loaded_bytes += bytes_of(load->id);
  }
  problem.epilogue_bytes = (problem.epilogue_bytes + problem.loaded_bytes) / problem.products;
  problem.epilogue_operations = count_operations(values) / problem.products;
}

}  // namespace

ir::Schedule warpgroup_schedule(const ir::Kernel& kernel, WarpgroupSchedule schedule,
                                const ir::Buffers& buffers, const Target& target,
                                Selector& selector) {
  const DType dtype = kernel.operand_type;
  const MatrixAxes axes = right_axes(kernel, schedule.taps);
  const Expr cells = cells_of(axes.channels, dtype);
  const int width = tile_width(axes.channels, dtype);
  const Expr steps = size_of(axes.taps) * ir::ceil_div(cells, width);
  const bool is_split = dtype == bf16 && kernel.right()->op != Op::load;
  Problem problem{.batch = size_of(axes.batch)->typical,
                  .rows = size_of(left_axes(kernel, schedule.taps).rows)->typical,
                  .columns = size_of(axes.rows)->typical * count(kernel.reductions),
                  .steps = steps->typical,
                  .fixed_depth = steps.known().has_value(),
                  .channels = cells->typical,
                  .width = width,
                  .promotes = is_split || (is_fp8(dtype) && steps->high > 1),
                  .parts = is_split ? split_parts : 1,
                  .products = count(kernel.reductions)};
  if (!schedule.packed && is_half(dtype)) {
    problem.right_transposed =
        describe(is_split ? parts_of(kernel.right())[0] : kernel.right(), axes, dtype, buffers)
            .value()
            .transposed;
  }
  add_epilogue(problem, kernel, buffers);
  schedule.tiling = selector.tiling(kernel, rank_tilings(problem, target));
  return ir::Schedule(schedule);
}

}  // namespace frit::schedule::gpu
