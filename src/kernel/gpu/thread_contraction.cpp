// A contraction in plain arithmetic. 16x16 threads share tiles of both operands through shared
// memory, fetching the next pair while they multiply this one.
#include <algorithm>

#include "kernel/gpu/axes.hpp"
#include "kernel/gpu/epilogue.hpp"
#include "kernel/gpu/skeletons.hpp"
#include "support/error.hpp"

namespace frit::kernel::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

constexpr int side = 16;
constexpr int threads = side * side;
constexpr int fetched = 4;  ///< elements of each operand, per thread and step

/// The largest square tile that still gives every multiprocessor one.
int choose_tile(const ir::ContractionAxes& axes, DType dtype, const Target& target) {
  const int64_t rows = size_of(axes.rows)->high;
  const int64_t columns = size_of(axes.columns)->high;
  int tile = size_of(dtype) > 4 ? 64 : 128;
  const auto tiles = [&] { return ceil_div(rows, tile) * ceil_div(columns, tile); };
  while (tile > 32 && (size_of(axes.batch)->high * tiles() < target.cores ||
                       std::min(rows, columns) <= tile / 2)) {
    tile /= 2;
  }
  return tile;
}

/// Moves one operand to shared memory, where it lies as [depth][row].
class Stage {
 public:
  Stage(Block& block, const ir::LocalKernel& local, const Expr& operand, Exprs rows, int tile)
      : block_(block),
        operand_(flatten_accesses(operand, local.buffers)),
        rows_(std::move(rows)),
        inner_(local.kernel.inner),
        tile_(tile),
        depth_(threads * fetched / tile),
        pitch_(tile + fetched),
        along_rows_(!rows_.empty() &&
                    is_contiguous(main_offset({operand}, local.buffers), rows_.back())),
        lanes_(lanes_along(along_rows_ ? rows_ : inner_, fetched)),
        memory_(block.allocate(ir::Space::shared, operand->dtype, int64_t{depth_} * pitch_)) {
    for (int i = 0; i < fetched / lanes_; ++i) {
      held_.push_back(block.variable(ir::splat(ir::number(operand->dtype, 0), lanes_)));
    }
  }

  void fetch(const Point& batch, const Expr& tile_index, const Expr& step) {
    const int row_lanes = along_rows_ ? lanes_ : 1;
    const int depth_lanes = lanes_ / row_lanes;
    for (int i = 0; i < count(held_); ++i) {
      const auto [row, depth] = place(i);
      Point point = advance(batch, rows_, tile_index * (tile_ / row_lanes) + row, row_lanes);
      point = advance(point, inner_, step * (depth_ / depth_lanes) + depth, depth_lanes);
      block_.assign(held_[i], ir::select(point.valid, block_.access().value(operand_, point),
                                         ir::number(operand_->dtype, 0)));
    }
  }

  void publish() {
    for (int i = 0; i < count(held_); ++i) {
      const auto [row, depth] = place(i);
      const Expr vector = block_.let(held_[i]);
      if (along_rows_) block_.store(memory_, depth * pitch_ + row * lanes_, vector);
      for (int lane = 0; !along_rows_ && lane < lanes_; ++lane) {
        block_.store(memory_, (depth * lanes_ + lane) * pitch_ + row, ir::extract(vector, lane));
      }
    }
  }

  [[nodiscard]] Expr read(const Expr& depth, const Expr& vector, int lanes) const {
    return block_.let(block_.load(memory_, depth * pitch_ + vector * lanes, lanes));
  }
  [[nodiscard]] int depth() const { return depth_; }

 private:
  /// Row and depth of this thread's i-th vector, counted in vectors along the contiguous one.
  [[nodiscard]] std::pair<Expr, Expr> place(int i) const {
    const Expr position = block_.thread() + i * threads;
    const int width = (along_rows_ ? tile_ : depth_) / lanes_;
    if (along_rows_) return {position % width, position / width};
    return {position / width, position % width};
  }

  Block& block_;
  Expr operand_;
  Exprs rows_, inner_;
  int tile_, depth_, pitch_;
  bool along_rows_;
  int lanes_;
  int memory_;
  Exprs held_;
};

}  // namespace

ir::Function lower_thread_contraction(const ir::LocalKernel& local, const Target& target) {
  const ir::Kernel& kernel = local.kernel;
  const ir::ContractionAxes axes = ir::contraction_axes(kernel);
  const DType dtype = kernel.left()->dtype;
  const int tile = choose_tile(axes, dtype, target);
  const int lanes = std::min(tile / side, 4);
  const int groups = tile / side / lanes;  // a thread has groups x groups patches of lanes x lanes

  Block block(local, target, threads);
  const Exprs grid{size_of(axes.batch), ir::ceil_div(size_of(axes.rows), tile),
                   ir::ceil_div(size_of(axes.columns), tile)};
  Exprs where = ir::unflatten(block.block_index(ir::product(grid)), grid);
  for (Expr& index : where) index = block.let(index);
  const Point batch{advance({}, axes.batch, where[0]).bindings};
  const auto row_vector = [&](int group) { return block.thread() / side + group * side; };
  const auto column_vector = [&](int group) { return block.thread() % side + group * side; };

  Stage left(block, local, kernel.left(), axes.rows, tile);
  Stage right(block, local, kernel.right(), axes.columns, tile);
  Exprs sums;  // by row, then by group of columns
  for (int i = 0; i < groups * lanes * groups; ++i) {
    sums.push_back(block.variable(ir::splat(ir::number(dtype, 0), lanes)));
  }
  const auto multiply = [&](const Expr& depth) {
    Exprs rows, columns;
    for (int group = 0; group < groups; ++group) {
      rows.push_back(left.read(depth, row_vector(group), lanes));
      columns.push_back(right.read(depth, column_vector(group), lanes));
    }
    for (int i = 0; i < count(sums); ++i) {
      const Expr factor = ir::extract(rows[i / groups / lanes], i / groups % lanes);
      block.assign(sums[i], ir::fma(factor, columns[i % groups], sums[i]));
    }
  };

  block.await_launches();
  left.fetch(batch, where[1], 0);
  right.fetch(batch, where[2], 0);
  const auto step = [&](const Expr& index) {
    left.publish();
    right.publish();
    block.barrier();
    left.fetch(batch, where[1], index + 1);
    right.fetch(batch, where[2], index + 1);
    block.loop(0, left.depth(), multiply, 1, 8);
    block.barrier();
  };
  block.loop(0, ir::ceil_div(size_of(kernel.inner), left.depth()), step, 1, 1);

  const Epilogue epilogue(block, local, axes, batch);
  for (int i = 0; i < count(sums); ++i) {
    const Expr row = where[1] * tile + row_vector(i / groups / lanes) * lanes + i / groups % lanes;
    epilogue.store({row, where[2] * (tile / lanes) + column_vector(i % groups), lanes}, sums[i]);
  }
  return block.finish(fmt::format("contract_{}x{}", tile, tile));
}

}  // namespace frit::kernel::gpu
