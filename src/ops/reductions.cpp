#include "ops/reductions.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "ops/math.hpp"
#include "ops/tracing.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

/// A scan is serial along its axis, so a long one with few rows is done in two levels.
constexpr int64_t long_scan = 4096;
constexpr int64_t many_rows = 256;

Op for_type(Op op, DType dtype) {
  if (dtype != boolean) return op;
  return op == Op::add || op == Op::maximum || op == Op::bit_or ? Op::bit_or : Op::bit_and;
}

Value reduced_count(const Value& source, const Axes& axes) {
  Expr total = 1;
  for (const int axis : axes) total = total * source->shape.at(axis);
  return ir::formula({}, ir::cast(total, source->dtype));
}

Value shifted_by_one(Op op, const Value& source, int axis) {
  if (source->shape[axis].known() == 0) return source;
  return pad_axis(source, axis, 1, -1, ir::identity(op, source->dtype));
}

Value blocked_scan(Op op, const Value& source, int axis, int64_t length) {
  const int64_t block = int64_t{1} << (std::bit_width(static_cast<std::uint64_t>(length)) / 2);
  const int64_t blocks = ceil_div(length, block);
  // Sums of 16-bit floats stay in f32 between the levels.
  const Value padded =
      pad_axis(astype(source, compute_type(source->dtype)), axis, 0, blocks * block - length);
  Shape shape = padded->shape;
  shape[axis] = block;
  shape.insert(shape.begin() + axis, blocks);
  const Value inner = ir::scan(op, ir::reshape(padded, shape), axis + 1);
  const Value totals = narrow(inner, axis + 1, block - 1, 1);
  const Value whole = binary(op, cumulative(op, totals, axis, true), inner);
  return astype(narrow(ir::reshape(whole, padded->shape), axis, 0, length), source->dtype);
}

}  // namespace

Value reduction(Op op, const Value& source, Axes axes, bool keep) {
  if (is_fp8(source->dtype)) return reduction(op, widen(source), std::move(axes), keep);
  if (axes.empty()) return source;
  std::ranges::sort(axes);
  const Value result = ir::reduce(for_type(op, source->dtype), source, axes);
  return keep ? expand_dims(result, axes) : result;
}

Value sum(const Value& source, const Axes& axes, bool keep) {
  return reduction(Op::add, source, axes, keep);
}

Value mean(const Value& source, const Axes& axes, bool keep) {
  const Value wide = widen(source);
  return astype(sum(wide, axes, keep) / reduced_count(wide, axes), float_type(source->dtype));
}

Value variance(const Value& source, const Axes& axes, bool keep) {
  const Value wide = widen(source);
  const Value centred = wide - mean(wide, axes, true);
  return astype(mean(centred * centred, axes, keep), float_type(source->dtype));
}

Value logsumexp(const Value& source, const Axes& axes, bool keep) {
  const Value wide = widen(source);
  const Value peak = reduction(Op::maximum, wide, axes, true);
  const Value shift = where(isinf(peak), 0, peak);
  const Value result = log(sum(exp(wide - shift), axes, true)) + shift;
  return astype(keep ? result : squeeze(result, axes), float_type(source->dtype));
}

Value arg_extreme(Op op, const Value& source, int axis, bool keep, bool last) {
  const Expr& size = source->shape.at(axis);
  if (!Tracing::expect(ir::less(0, size))) {
    refuse("{}: axis {} of {} is empty", op == Op::maximum ? "argmax" : "argmin", axis,
           describe(source));
  }
  Value hit = equal(source, reduction(op, source, {axis}, true));
  if (is_float(source->dtype)) hit = hit | isnan(source);
  // Positions of 32 bits fill twice as many vector lanes.
  const bool is_short =
      Tracing::decide(ir::less_equal(size, std::numeric_limits<std::int32_t>::max())) == true;
  const DType type = is_short ? i32 : i64;
  const Op choice = last ? Op::maximum : Op::minimum;
  const Value candidates = where(hit, astype(iota(source->shape, axis), type),
                                 ir::formula({}, ir::identity(choice, type)));
  return astype(reduction(choice, candidates, {axis}, keep), i64);
}

Value cumulative(Op op, const Value& source, int axis, bool exclusive) {
  if (is_fp8(source->dtype)) return cumulative(op, widen(source), axis, exclusive);
  op = for_type(op, source->dtype);
  const Value operand = exclusive ? shifted_by_one(op, source, axis) : source;
  const int64_t length = source->shape.at(axis).known().value_or(0);
  if (length >= long_scan && ir::product(source->shape)->typical / length < many_rows) {
    return blocked_scan(op, operand, axis, length);
  }
  return ir::scan(op, operand, axis);
}

Value softmax(const Value& source, const Axes& axes) {
  const Value wide = widen(source);
  const Value weights = exp(wide - reduction(Op::maximum, wide, axes, true));
  return astype(weights / sum(weights, axes, true), float_type(source->dtype));
}

Value log_softmax(const Value& source, const Axes& axes) {
  const Value wide = widen(source);
  const Value shifted = wide - reduction(Op::maximum, wide, axes, true);
  return astype(shifted - log(sum(exp(shifted), axes, true)), float_type(source->dtype));
}

Normalized normalize(const Value& source, const Axes& axes, double epsilon, bool centre) {
  const Value wide = widen(source);
  const Value average = centre ? mean(wide, axes, true) : nullptr;
  const Value centred = centre ? wide - average : wide;
  const Value inverse = 1 / sqrt(mean(centred * centred, axes, true) + epsilon);
  return {centred * inverse, average, inverse};
}

Value layer_norm(const Value& source, const Axes& axes, const Value& scale, const Value& shift,
                 double epsilon, bool centre) {
  return astype(affine(normalize(source, axes, epsilon, centre).result, scale, shift),
                float_type(source->dtype));
}

Value affine(const Value& source, const Value& scale, const Value& shift) {
  Value result = source;
  if (scale) result = result * broadcast_to(astype(scale, source->dtype), source->shape);
  if (shift) result = result + broadcast_to(astype(shift, source->dtype), source->shape);
  return result;
}

}  // namespace frit::ops
