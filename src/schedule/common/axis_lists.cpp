#include "schedule/common/axis_lists.hpp"

#include <algorithm>
#include <limits>

namespace frit::schedule {

using ir::Expr;
using ir::Exprs;

Expr size_of(const Exprs& axes) { return ir::product(ir::extents_of(axes)); }

Expr position_of(const Exprs& axes) { return ir::flatten(axes, ir::extents_of(axes)); }

Exprs joined(Exprs first, const Exprs& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Exprs used_by(const Expr& expr, const Exprs& axes) {
  Exprs used = axes;
  std::erase_if(used, [&](const Expr& axis) { return !ir::depends_on(expr, axis); });
  return used;
}

int lanes_along(const Exprs& axes, int limit) {
  if (axes.empty()) return 1;
  int lanes = 1;
  while (lanes * 2 <= limit && axes.back()->extent->divisor % (int64_t{2} * lanes) == 0) lanes *= 2;
  return lanes;
}

Point advance(Point point, const Exprs& axes, const Expr& position, int lanes) {
  Exprs extents = ir::extents_of(axes);
  if (lanes > 1) extents.back() = extents.back() / lanes;
  Exprs indices = ir::unflatten(position, extents);
  if (lanes > 1) {
    indices.back() = indices.back() * lanes + ir::lane(lanes);
    point.lanes = lanes;
  }
  for (int d = 0; d < count(axes); ++d) point.bindings[axes[d]] = indices[d];
  point.valid = point.valid & ir::less(position, ir::product(extents));
  return point;
}

Exprs sorted_by_stride(Exprs axes, const Expr& offset) {
  const auto key = [&](const Expr& axis) {
    const Expr stride = ir::stride_of(offset, axis).value_or(0);
    const int64_t size = std::abs(stride->typical);
    return size == 0 ? std::numeric_limits<int64_t>::max() : size;
  };
  const auto is_affine = [&](const Expr& axis) { return ir::stride_of(offset, axis).has_value(); };
  if (std::ranges::all_of(axes, is_affine)) std::ranges::stable_sort(axes, std::greater(), key);
  return axes;
}

bool has_unit_stride(const Expr& offset, const Expr& axis) {
  return ir::stride_of(offset, axis).value_or(0).known() == 1;
}

Expr main_offset(const Exprs& exprs, const ir::Buffers& buffers) {
  Expr offset = 0;
  std::pair<bool, int64_t> largest{false, -1};
  for (const Expr& load : ir::collect(exprs, ir::Op::load)) {
    const ir::Buffer& buffer = buffers[load->id];
    // A constant can be laid out to suit the rest, so it decides only if it is alone.
    const std::pair weight{!buffer.constant, buffer.typical_bytes()};
    if (weight <= largest) continue;
    largest = weight;
    const Exprs indices(load->args.begin() + 1, load->args.end());
    offset = indices.size() == buffer.shape.size() ? buffer.offset(indices) : indices[0];
  }
  return offset;
}

ir::ContractionAxes attention_axes(const ir::Kernel& kernel) {
  const ir::Attention& attention = kernel.attention.value();
  ir::ContractionAxes axes;
  for (const Expr& axis : kernel.outer) {
    const bool query = ir::depends_on(attention.query, axis);
    const bool key = ir::depends_on(attention.key, axis) ||
                     (attention.slope && ir::depends_on(attention.slope->key, axis));
    const bool value = ir::depends_on(attention.value, axis);
    if (query && !key && !value) {
      axes.rows.push_back(axis);
    } else if (value && !attention.weighs_along(axis)) {
      axes.columns.push_back(axis);
    } else {
      axes.batch.push_back(axis);
    }
  }
  return axes;
}

}  // namespace frit::schedule
