#pragma once

#include "schedule/common/access.hpp"

/// Treats a list of axes as one flat range.
namespace frit::schedule {

ir::Expr size_of(const ir::Exprs& axes);
using frit::size_of;
/// The row-major position of `axes`.
ir::Expr position_of(const ir::Exprs& axes);
ir::Exprs joined(ir::Exprs first, const ir::Exprs& second);
/// Those of `axes` that `expr` depends on.
ir::Exprs used_by(const ir::Expr& expr, const ir::Exprs& axes);

/// The indices of a load, which follow its guard.
inline ir::Exprs indices_of(const ir::Expr& load) {
  return {load->args.begin() + 1, load->args.end()};
}

/// The largest power of two up to `limit` that divides the extent of the last axis.
int lanes_along(const ir::Exprs& axes, int limit);

/// `point` with `axes` bound to the `position`-th vector of `lanes` along the last axis, and not
/// valid past the end.
Point advance(Point point, const ir::Exprs& axes, const ir::Expr& position, int lanes = 1);

/// Sorts axes from the largest stride in `offset` to the smallest. Those that have no stride there
/// come first.
ir::Exprs sorted_by_stride(ir::Exprs axes, const ir::Expr& offset);
bool has_unit_stride(const ir::Expr& offset, const ir::Expr& axis);
/// The offset of the largest buffer that `exprs` load, or 0. They may be flattened or not.
ir::Expr main_offset(const ir::Exprs& exprs, const ir::Buffers& buffers);

/// The outer axes of attention: rows pick a query and columns a feature of the value.
ir::ContractionAxes attention_axes(const ir::Kernel& kernel);

}  // namespace frit::schedule
