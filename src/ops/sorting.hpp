#pragma once

#include "ops/shape.hpp"

namespace frit::ops {

/// The positions that sort an axis. The sort is stable, and NaN counts as the largest value.
Value argsort(const Value& source, int axis, bool descending = false);

struct Selection {
  Value values, indices;
};
/// The first `k` elements in sorted order.
Selection top_k(const Value& source, const Expr& k, int axis, bool largest = true);

}  // namespace frit::ops
