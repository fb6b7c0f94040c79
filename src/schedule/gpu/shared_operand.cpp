#include "schedule/gpu/shared_operand.hpp"

#include <algorithm>

#include "schedule/common/axis_lists.hpp"
#include "support/error.hpp"

namespace frit::schedule::gpu {
namespace {

using ir::Expr;
using ir::Exprs;

/// The elements of one access. A line is padded by as many, which spreads lines over the banks.
int vector_of(DType dtype) {
  return is_half(dtype) ? vector_bytes / static_cast<int>(size_of(dtype)) : 4;
}

}  // namespace

TilePlace::TilePlace(Block& block, const ir::ContractionAxes& axes, int rows, int columns) {
  const Exprs grid{size_of(axes.batch), ir::ceil_div(size_of(axes.rows), rows),
                   ir::ceil_div(size_of(axes.columns), columns)};
  const Exprs where = ir::unflatten(block.block_index(ir::product(grid)), grid);
  batch.bindings = advance({}, axes.batch, block.let(where[0])).bindings;
  row = block.let(where[1]);
  column = block.let(where[2]);
}

bool lies_along(const Expr& operand, const Exprs& rows, const ir::Buffers& buffers) {
  return !rows.empty() && has_unit_stride(main_offset({operand}, buffers), rows.back());
}

int64_t SharedOperand::Shape::most_bytes() const {
  const int lines = keeps_order ? std::max(rows, depth) : depth;
  return int64_t{sides} * (rows * depth + lines * vector_of(dtype)) *
         static_cast<int64_t>(size_of(dtype));
}

SharedOperand::SharedOperand(Block& block, const ir::LocalKernel& local, const Expr& operand,
                             Exprs rows, Shape shape, Point batch, Expr tile)
    : block_(block),
      operand_(flatten_accesses(operand, local.buffers)),
      rows_(std::move(rows)),
      inner_(local.kernel.inner),
      shape_(shape),
      batch_(std::move(batch)),
      tile_(std::move(tile)),
      along_rows_(lies_along(operand, rows_, local.buffers)),
      lanes_(
          std::min({along_rows_ ? lanes_along(rows_, vector_bytes)
                                : std::max(lanes_along(inner_, vector_bytes) / shape.group, 1),
                    vector_of(shape.dtype), shape.rows * shape.depth / block.function().block[0]})),
      pitch_((has_lines_of_rows() ? shape.rows : shape.depth) + vector_of(shape.dtype)),
      size_((has_lines_of_rows() ? shape.depth : shape.rows) * pitch_),
      memory_(block.allocate(ir::Space::shared, shape.dtype, int64_t{shape.sides} * size_,
                             vector_bytes)) {
  const int per_round = block.function().block[0] * lanes_;
  FRIT_ASSERT(shape.rows * shape.depth % per_round == 0);
  fetched_.resize(shape.rows * shape.depth / per_round);
}

std::pair<Expr, Expr> SharedOperand::place(int i) const {
  const Expr position = block_.thread() + i * block_.function().block[0];
  const int width = (along_rows_ ? shape_.rows : shape_.depth) / lanes_;
  if (along_rows_) return {position % width, position / width};
  return {position / width, position % width};
}

Expr SharedOperand::offset(const Expr& side, const Expr& row, const Expr& depth) const {
  return side * size_ + (has_lines_of_rows() ? depth * pitch_ + row : row * pitch_ + depth);
}

void SharedOperand::fetch(const Expr& step) {
  const int row_lanes = along_rows_ ? lanes_ : 1;
  const int span = lanes_ / row_lanes * shape_.group;
  const int depth_lanes = along_rows_ ? 1 : lanes_along(inner_, span);
  const int pieces = span / depth_lanes;
  for (int i = 0; i < count(fetched_); ++i) {
    const auto [row, depth] = place(i);
    const Point line = advance(batch_, rows_, tile_ * (shape_.rows / row_lanes) + row, row_lanes);
    const Expr first = (step * (shape_.depth * shape_.group / span) + depth) * pieces;
    fetched_[i].clear();
    for (int piece = 0; piece < pieces; ++piece) {
      block_.preload({operand_},
                     fetched_[i].emplace_back(advance(line, inner_, first + piece, depth_lanes)));
    }
  }
}

Expr SharedOperand::vector_at(int i) {
  const DType dtype = shape_.group > 1 ? u8 : shape_.dtype;
  Exprs pieces;
  for (const Point& point : fetched_[i]) {
    const Expr value = ir::cast(block_.access().value(operand_, point), dtype);
    // A plain load is zero already where the point is not valid.
    const Expr valid = operand_->op == ir::Op::load ? ir::truth(true) : point.valid;
    pieces.push_back(block_.let(ir::select(valid, value, ir::number(dtype, 0))));
  }
  if (shape_.group == 1) return pieces[0];
  Exprs words(lanes_, ir::number(i32, 0));
  for (int piece = 0; piece < count(pieces); ++piece) {
    for (int lane = 0; lane < pieces[piece]->lanes; ++lane) {
      const int place =
          along_rows_ ? lane * shape_.group + piece : piece * pieces[piece]->lanes + lane;
      const Expr byte = ir::cast(ir::extract(pieces[piece], lane), i32);
      Expr& word = words[place / shape_.group];
      word =
          word | ir::apply(ir::Op::shift_left, {byte, ir::number(i32, 8 * (place % shape_.group))});
    }
  }
  return block_.let(ir::make_vector(words));
}

void SharedOperand::publish(const Expr& side) {
  for (int i = 0; i < count(fetched_); ++i) {
    const auto [row, depth] = place(i);
    const Expr vector = vector_at(i);
    if (along_rows_) {
      block_.store(memory_, offset(side, row * lanes_, depth), vector);
    } else if (shape_.keeps_order) {
      block_.store(memory_, offset(side, row, depth * lanes_), vector);
    } else {
      for (int lane = 0; lane < lanes_; ++lane)
        block_.store(memory_, offset(side, row, depth * lanes_ + lane), ir::extract(vector, lane));
    }
  }
}

void walk_depth(Block& block, const ir::Kernel& kernel, int depth, SharedOperand& left,
                SharedOperand& right, const Builder::Body& multiply) {
  const Expr steps = ir::ceil_div(size_of(kernel.inner), depth);
  const auto fetch = [&](const Expr& step) {
    left.fetch(step);
    right.fetch(step);
  };
  const auto publish = [&](const Expr& side) {
    left.publish(side);
    right.publish(side);
  };
  block.await_launches();
  fetch(0);
  publish(0);
  if (steps.known() == 1) {
    block.barrier();
    return multiply(0);
  }
  const Expr last = ir::maximum(steps - 1, 0);
  const auto step = [&](const Expr& index) {
    const Expr side = block.let(index % left.sides());
    // The last step fetches its own tiles again, which spares the others a guard.
    fetch(block.let(ir::minimum(index + 1, last)));
    // Were the barrier not between them, the GPU's compiler would move the loads to their use.
    block.barrier();
    multiply(side);
    if (left.sides() == 1) block.barrier();
    publish(left.sides() - 1 - side);
  };
  if (!left.holds_matrices()) return block.loop(0, steps, step, 1, 1);
  // Matrices take few instructions, and less time than a needless copy does.
  block.loop(0, last, step, 1, 1);
  block.barrier();
  multiply(block.let(last % left.sides()));
}

}  // namespace frit::schedule::gpu
