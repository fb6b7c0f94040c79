// A contraction for operands in images. The texture cache takes the place of shared memory, so
// threads never meet: each reads 4x4 patches of both operands, a pixel at a time.
#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/epilogue.hpp"
#include "schedule/gpu/schedules.hpp"
#include "schedule/gpu/shared_operand.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

constexpr int side = ir::pixel_lanes;
constexpr int threads_across = 8;  // of a block, in each direction

/// The elements of the `patch`-th four rows at the `step`-th four of the depth, by row.
Exprs read_patch(Block& block, const ir::LocalKernel& local, const Expr& operand, const Exprs& rows,
                 const Point& batch, const Expr& patch, const Expr& step) {
  const bool along_rows = lies_along(operand, rows, local.buffers);
  const int lanes = lanes_along(along_rows ? rows : local.kernel.inner, side);
  const int row_lanes = along_rows ? lanes : 1;
  const int depth_lanes = lanes / row_lanes;
  const Expr flat = flatten_accesses(operand, local.buffers);
  Exprs elements(std::size_t{side} * side);
  for (int row = 0; row < side; row += row_lanes) {
    const Point line = advance(batch, rows, (patch * side + row) / row_lanes, row_lanes);
    for (int depth = 0; depth < side; depth += depth_lanes) {
      const Point point =
          advance(line, local.kernel.inner, (step * side + depth) / depth_lanes, depth_lanes);
      const Expr value = block.access().value(flat, point);
      const Expr vector = block.let(
          flat->op == ir::Op::load ? value : select(point.valid, value, ir::number(f32, 0)));
      for (int lane = 0; lane < lanes; ++lane)
        elements[row * side + depth + lane * (along_rows ? side : 1)] = ir::extract(vector, lane);
    }
  }
  return elements;
}

}  // namespace

std::vector<TextureSchedule> texture_candidates(const ir::Kernel& kernel, const Target& target) {
  constexpr int64_t busy_threads_per_core = 2048;
  // Two patches of rows save a quarter of the reads, and leave half the threads.
  const bool is_large =
      size_of(kernel.outer)->typical / (int64_t{side} * side) >=
          target.cores * busy_threads_per_core &&
      size_of(ir::contraction_axes(kernel).rows)->typical >= int64_t{2} * threads_across * side;
  return {{is_large ? 2 : 1}, {is_large ? 1 : 2}};
}

ir::Function lower_texture_contraction(const ir::LocalKernel& local, const Target& target) {
  const ir::Kernel& kernel = local.kernel;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const int patches = kernel.schedule.as<TextureSchedule>().patches;

  Block block(local, target, threads_across * threads_across);
  const TilePlace tile(block, axes, threads_across * side * patches, threads_across * side);
  const Expr row_patch =
      block.let((tile.row * threads_across + block.thread() / threads_across) * patches);
  const Expr column_patch =
      block.let(tile.column * threads_across + block.thread() % threads_across);
  Exprs sums;
  for (int row = 0; row < patches * side; ++row)
    sums.push_back(block.variable(ir::splat(ir::number(f32, 0), side)));

  const auto multiply = [&](const Expr& step) {
    const Exprs right =
        read_patch(block, local, kernel.right(), axes.columns, tile.batch, column_patch, step);
    for (int patch = 0; patch < patches; ++patch) {
      const Exprs left =
          read_patch(block, local, kernel.left(), axes.rows, tile.batch, row_patch + patch, step);
      for (int row = 0; row < side; ++row) {
        Expr sum = sums[patch * side + row];
        for (int depth = 0; depth < side; ++depth) {
          Exprs columns;
          for (int column = 0; column < side; ++column)
            columns.push_back(right[column * side + depth]);
          sum = ir::fma(left[row * side + depth], ir::make_vector(columns), sum);
        }
        block.assign(sums[patch * side + row], sum);
      }
    }
  };
  block.await_launches();
  block.loop(0, ir::ceil_div(size_of(kernel.inner), side), multiply, 1, 1);

  const Epilogue epilogue(block, local, axes, tile.batch);
  for (int row = 0; row < count(sums); ++row)
    epilogue.store({row_patch * side + row, column_patch, side}, sums[row]);
  return block.finish("contract_images");
}

}  // namespace frit::schedule::gpu
