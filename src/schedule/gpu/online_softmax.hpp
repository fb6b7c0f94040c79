#pragma once

#include "ir/kernel.hpp"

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

}  // namespace frit::schedule::gpu
