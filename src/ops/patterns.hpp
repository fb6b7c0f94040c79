#pragma once

#include "ir/kernel.hpp"

/// Recognises compositions of primitives that gradients and fusion treat as a whole.
namespace frit::ops {

inline bool is_pointwise(const ir::Value& node, ir::Op op) {
  return node->primitive == ir::Primitive::pointwise && node->op == op;
}
ir::Value without_casts(ir::Value node);
/// What the views that end in `node` read, with `indices` moved to its coordinates.
ir::Value under_views(ir::Value node, ir::Exprs& indices);
/// Whether all the elements of a node are this one.
bool is_filled(const ir::Value& spread, const ir::Expr& element);

struct Softmax {
  ir::Value scores;
  /// The largest score of each row and the sum of its exponentials, both spread over the row.
  ir::Value peaks, totals;
  int axis = 0;
  ir::Attention::Zeroed zeroed = ir::Attention::Zeroed::none;
};

std::optional<Softmax> match_softmax(const ir::Value& node);
std::optional<Softmax> match_log_softmax(const ir::Value& node);

}  // namespace frit::ops
