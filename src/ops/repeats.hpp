#pragma once

#include "ops/shape.hpp"

namespace frit::ops {

/// The value with a size of 1 along the axes over which it evidently only repeats, as a broadcast
/// does. Broadcasting gives the value back.
Value compacted(const Value& value);
/// Whether a shape has the size 1 along all of these axes.
bool is_flat_along(const Shape& shape, const Axes& axes);
/// `source` as `view` shows its own source, which has the same shape. A null fill is zero.
Value viewed_like(const Value& source, const ir::Node& view, const Expr& fill = {});

}  // namespace frit::ops
