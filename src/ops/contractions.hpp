#pragma once

#include "ops/shape.hpp"

namespace frit::ops {

/// NumPy's matmul.
Value matmul(const Value& a, const Value& b);
/// NumPy's einsum. Operands are contracted in pairs from the left.
Value einsum(std::string_view equation, const Values& operands);

/// Query [..., rows, depth] times key [..., columns, depth], scaled.
Value attention_scores(const Value& query, const Value& key, const Value& scale);
/// Applies a mask: bools say which scores take part, and numbers are added.
Value mask_scores(const Value& scores, const Value& mask);
/// True where column <= row + offset, over the last two axes of `scores`.
Value causal_mask(const Value& scores, const Expr& offset);
/// The scores that a mask lets take part, as bools.
Value chosen_by(const Value& mask);
/// Values [..., keys, features] with zeros for the keys that a bool mask [..., rows, keys] hides
/// from every row. A weight of 0 is not enough: the unused slots of a cache may hold NaN.
Value without_hidden_keys(const Value& values, const Value& mask);
/// The same for the keys from `end` on.
Value without_later_keys(const Value& values, const Expr& end);
/// The softmax along the last axis, with zeros in a row that is wholly masked.
Value attention_weights(const Value& scores, bool masked);

}  // namespace frit::ops
