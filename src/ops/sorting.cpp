#include "ops/sorting.hpp"

#include "ops/indexing.hpp"
#include "ops/math.hpp"
#include "ops/reductions.hpp"
#include "ops/tracing.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

/// Signed integers in the order of the elements. The two zeros are equal, and all NaNs are last.
Value keys_of(const Value& source) {
  const DType type = size_of(source->dtype) == 8 ? i64 : i32;
  const auto number = [&](int64_t value) { return ir::formula({}, ir::constant(type, {value})); };
  if (source->dtype == u32 || source->dtype == u64)
    return ir::bitcast(source, type) ^ ir::formula({}, ir::identity(Op::maximum, type));
  if (!is_float(source->dtype)) return astype(source, type);
  const Value bits = ir::bitcast(astype(source, type == i64 ? f64 : f32), type);
  const Value infinity = number(type == i64 ? int64_t{0x7ff} << 52 : 0xff << 23);
  const Value largest = ir::formula({}, ir::identity(Op::minimum, type));
  const Value magnitude = bits & largest;
  return where(less(infinity, magnitude), largest, where(less(bits, 0), 0 - magnitude, magnitude));
}

Value first_positions(const Value& source, const Expr& k, int axis, bool descending) {
  if (!Tracing::expect(ir::less_equal(source->shape.at(axis), ir::longest_sort))) {
    refuse("sort: axis {} of {} has more than {} elements", axis, describe(source),
           ir::longest_sort);
  }
  const Value keys = keys_of(move_axis(source, axis, -1));
  return move_axis(astype(ir::sort(descending ? ~keys : keys, k), i64), -1, axis);
}

}  // namespace

Value argsort(const Value& source, int axis, bool descending) {
  return first_positions(source, source->shape.at(axis), axis, descending);
}

Selection top_k(const Value& source, const Expr& k, int axis, bool largest) {
  if (!Tracing::expect(ir::in_range(k, source->shape.at(axis) + 1))) {
    refuse("top_k: cannot take {} elements from axis {} of {}", ir::to_string(k), axis,
           describe(source));
  }
  const Value chosen = k.known() == 1 && largest ? arg_extreme(Op::maximum, source, axis, true)
                                                 : first_positions(source, k, axis, largest);
  return {take_along_axis(source, chosen, axis), chosen};
}

}  // namespace frit::ops
