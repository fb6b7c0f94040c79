// A contraction of halves on cooperative matrices. Four subgroups share tiles of both operands, and
// each multiplies a quarter. Their sums have no known layout, so they reach the stores through
// shared memory.
#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/epilogue.hpp"
#include "schedule/gpu/schedules.hpp"
#include "support/error.hpp"

namespace frit::schedule::gpu {

using ir::Expr;
using ir::Intrinsic;

ir::Function lower_subgroup_contraction(const ir::LocalKernel& local, const Target& target) {
  const ir::Kernel& kernel = local.kernel;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const ThreadTiling tiling = kernel.schedule.as<SubgroupSchedule>().tiling;
  const int side = target.matrix_side;
  const int down = tiling.patch_rows / side, across = tiling.patch_columns / side;
  const int patches_across = tiling.columns / tiling.patch_columns;
  // The matrices are numbered: the sums, then the left operands, then the right ones.
  const int sums = down * across;

  Block block(local, target, tiling.threads);
  const TilePlace tile(block, axes, tiling.rows, tiling.columns);
  const Expr subgroup = block.let(block.thread() / target.subgroup);
  const Expr first_row = subgroup / patches_across * tiling.patch_rows;
  const Expr first_column = subgroup % patches_across * tiling.patch_columns;
  const auto shapes = operand_shapes(tiling, Engine::subgroups, kernel.operand_type);
  SharedOperand left(block, local, kernel.left(), axes.rows, shapes[0], tile.batch, tile.row);
  SharedOperand right(block, local, kernel.right(), axes.columns, shapes[1], tile.batch,
                      tile.column);

  for (int sum = 0; sum < sums; ++sum) block.intrinsic(Intrinsic::matrix_clear, {}, {}, {sum});
  walk_depth(block, kernel, tiling.depth, left, right, [&](const Expr& ready) {
    for (int depth = 0; depth < tiling.depth; depth += side) {
      for (int i = 0; i < down; ++i) {
        block.intrinsic(Intrinsic::matrix_load, {left.offset(ready, first_row + i * side, depth)},
                        {left.memory()}, {sums + i, left.pitch(), 0, left.has_lines_of_rows()});
      }
      for (int i = 0; i < across; ++i) {
        block.intrinsic(Intrinsic::matrix_load,
                        {right.offset(ready, first_column + i * side, depth)}, {right.memory()},
                        {sums + down + i, right.pitch(), 1, !right.has_lines_of_rows()});
      }
      for (int sum = 0; sum < sums; ++sum) {
        block.intrinsic(Intrinsic::matrix_multiply, {}, {},
                        {sum, sums + sum / across, sums + down + sum % across});
      }
    }
  });

  const int together = matrices_together(target), width = together * side, area = side * width;
  const int lanes = side * side / target.subgroup, per_row = width / lanes;
  const int results = block.allocate(
      ir::Space::shared, f32, int64_t{area} * tiling.threads / target.subgroup, vector_bytes);
  const Expr member = block.thread() % target.subgroup;
  const Epilogue epilogue(block, local, axes, tile.batch);
  std::vector<Epilogue::Place> places;
  for (int sum = 0; sum < sums; ++sum) {
    const int first = sum - sum % together;
    const Expr row = tile.row * tiling.rows + first_row + first / across * side;
    const Expr column = tile.column * tiling.columns + first_column + first % across * side;
    const Expr vector = member + sum % together * target.subgroup;
    places.push_back({row + vector / per_row, column / lanes + vector % per_row, lanes});
  }
  // The registers that the operands passed through now take the epilogue's loads, well ahead.
  constexpr double spare_registers = 48;
  const double per_place = std::max(epilogue.registers_per_result(false) * lanes, 1.0);
  const int ahead = target.spares_registers ? 0 : static_cast<int>(spare_registers / per_place);
  for (int sum = 0, loaded = 0; sum < sums; sum += together) {
    while (loaded < std::min(sum + ahead, sums)) epilogue.preload_own(places[loaded++]);
    for (int i = 0; i < together; ++i) {
      epilogue.preload(places[sum + i]);
      block.intrinsic(Intrinsic::matrix_store, {subgroup * area + i * side}, {results},
                      {sum + i, width});
    }
    block.barrier();
    ir::Exprs values;
    while (count(values) < together)
      values.push_back(block.let(block.load(
          results, subgroup * area + (member + count(values) * target.subgroup) * lanes, lanes)));
    block.barrier();
    for (int i = 0; i < together; ++i) epilogue.store(places[sum + i], values[i]);
  }
  return block.finish(fmt::format("contract_{}x{}", tiling.rows, tiling.columns));
}

}  // namespace frit::schedule::gpu
