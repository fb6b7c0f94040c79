#pragma once

#include "schedule/common/axis_lists.hpp"

/// What the attention skeletons share: a softmax over scores that arrive a block at a time.
namespace frit::schedule::gpu {

/// What to subtract from scores whose maximum so far is `peak`. It is finite while all are masked,
/// so that they weigh zero if a later one is not.
inline ir::Expr softmax_shift(const ir::Expr& peak) {
  const ir::Expr masked = ir::identity(ir::Op::maximum, peak->dtype);
  return ir::select(ir::equal(peak, masked), ir::number(peak->dtype, 0), peak);
}

/// The result, from the weighted sum of the values and the sum of the weights.
inline ir::Expr normalized(const ir::Kernel& kernel, const ir::Expr& sum, const ir::Expr& weight) {
  const ir::Expr zero = ir::number(weight->dtype, 0);
  const ir::Expr mean = sum * (ir::number(weight->dtype, 1) / weight);
  return ir::select(kernel.attention.value().counts(weight, kernel.inner.at(0)), mean, zero);
}

/// Whether some tiles of queries see more keys than others, as under a causal mask.
inline bool has_uneven_tiles(const ir::Attention& attention, const ir::Exprs& rows) {
  return ((attention.first->uses | attention.end->uses) & ir::axis_mask(rows)) != 0;
}

/// The queries of a block that takes one tile of them.
struct QueryTile {
  QueryTile(Builder& block, const ir::Attention& attention, const ir::ContractionAxes& axes,
            int rows) {
    const ir::Expr batches = size_of(axes.batch), tiles = ir::ceil_div(size_of(axes.rows), rows);
    const ir::Expr index = block.block_index(batches * tiles);
    // The last queries of a causal mask take longest, so they start first.
    const bool is_uneven = has_uneven_tiles(attention, axes.rows);
    batch.bindings =
        advance({}, axes.batch, block.let(is_uneven ? index % batches : index / tiles)).bindings;
    first_row =
        block.let(is_uneven ? maximum(tiles - 1 - index / batches, 0) : index % tiles) * rows;
  }

  Point batch;
  ir::Expr first_row;
};

}  // namespace frit::schedule::gpu
