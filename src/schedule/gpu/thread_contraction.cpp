// A contraction in plain arithmetic. Threads share tiles of both operands through shared memory,
// fetching the next pair while they multiply this one. Each has up to four patches of 4x4 results.
// Where the target has dot products of bytes, an element of a tile packs four along the depth.
#include "schedule/common/axis_lists.hpp"
#include "schedule/gpu/byte_operand.hpp"
#include "schedule/gpu/epilogue.hpp"
#include "schedule/gpu/schedules.hpp"
#include "support/error.hpp"

namespace frit::schedule::gpu {

using ir::Expr;
using ir::Exprs;

ir::Function lower_thread_contraction(const ir::LocalKernel& local, const Target& target) {
  constexpr int lanes = 4;
  // A warp covers 4x8 patches, so that it reads few distinct vectors and stores whole cache lines.
  constexpr int warp_columns = 8;
  constexpr int warp_rows = warp_size / warp_columns;
  const ir::Kernel& kernel = local.kernel;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const DType dtype = kernel.left()->dtype;
  ThreadTiling tiling = kernel.schedule.as<ThreadSchedule>().tiling;
  // A kernel that ran out of registers is lowered again, and takes the best tiling that needs
  // fewer.
  if (target.spares_registers && has_large_patch(tiling))
    tiling = rank_thread_tilings(kernel, Engine::threads, target).front();
  const int row_groups = tiling.patch_rows / lanes;
  const int column_groups = tiling.patch_columns / lanes;
  const int row_threads = tiling.rows / tiling.patch_rows;
  const int column_threads = tiling.columns / tiling.patch_columns;

  Block block(local, target, tiling.threads);
  // Blocks that start early crowd onto the few idle multiprocessors, which only brief ones afford.
  constexpr int64_t most_early_products = 32'000'000;
  if (size_of(kernel.outer)->typical >
      most_early_products / std::max<int64_t>(size_of(kernel.inner)->typical, 1))
    block.function().starts_early = false;
  const TilePlace tile(block, axes, tiling.rows, tiling.columns);
  const Expr warp = block.thread() / warp_size;
  const int warps_across = column_threads / warp_columns;
  const Expr first_row =
      block.let(warp / warps_across * warp_rows + block.thread() % warp_size / warp_columns);
  const Expr first_column =
      block.let(warp % warps_across * warp_columns + block.thread() % warp_columns);
  const auto row_of = [&](int group) { return (first_row + group * row_threads) * lanes; };
  const auto column_vector = [&](int group) { return first_column + group * column_threads; };

  auto shapes = operand_shapes(tiling, Engine::threads, dtype);
  const bool dots = suits_dots(kernel, target);
  if (dots) shapes[0].group = shapes[1].group = dot_bytes;
  const auto fetched = [&](const Expr& operand) {
    return dots ? matrix_element(operand, local) : operand;
  };
  SharedOperand left(block, local, fetched(kernel.left()), axes.rows, shapes[0], tile.batch,
                     tile.row);
  SharedOperand right(block, local, fetched(kernel.right()), axes.columns, shapes[1], tile.batch,
                      tile.column);
  Exprs sums;  // by group of rows, then by group of columns, then by row
  for (int i = 0; i < row_groups * column_groups * lanes; ++i)
    sums.push_back(block.variable(ir::splat(ir::number(dtype, 0), lanes)));

  const auto multiply = [&](const Expr& side, const Expr& depth) {
    const auto read = [&](const SharedOperand& operand, const Expr& first) {
      return block.let(block.load(operand.memory(), operand.offset(side, first, depth), lanes));
    };
    Exprs rows, columns;
    for (int group = 0; group < row_groups; ++group) rows.push_back(read(left, row_of(group)));
    for (int group = 0; group < column_groups; ++group)
      columns.push_back(read(right, column_vector(group) * lanes));
    for (int i = 0; i < count(sums); ++i) {
      const Expr factor = ir::extract(rows[i / lanes / column_groups], i % lanes);
      const Expr& other = columns[i / lanes % column_groups];
      block.assign(sums[i], dots ? block.intrinsic(ir::Intrinsic::dot, {sums[i], factor, other}, {},
                                                   operand_types(local), block.fresh(i32, lanes))
                                 : ir::fma(factor, other, sums[i]));
    }
  };
  walk_depth(block, kernel, tiling.depth * shapes[0].group, left, right, [&](const Expr& side) {
    const auto at_depth = [&](const Expr& depth) { multiply(side, depth); };
    block.loop(0, tiling.depth, at_depth, 1, tiling.depth);
  });

  const Epilogue epilogue(block, local, axes, tile.batch);
  const auto place_of = [&](int i) -> Epilogue::Place {
    return {tile.row * tiling.rows + row_of(i / lanes / column_groups) + i % lanes,
            tile.column * (tiling.columns / lanes) + column_vector(i / lanes % column_groups),
            lanes};
  };
  for (int patch = 0; patch < count(sums); patch += lanes) {
    for (int i = patch; i < patch + lanes; ++i) epilogue.preload(place_of(i));
    for (int i = patch; i < patch + lanes; ++i) epilogue.store(place_of(i), sums[i]);
  }
  return block.finish(fmt::format("contract_{}x{}", tiling.rows, tiling.columns));
}

}  // namespace frit::schedule::gpu
