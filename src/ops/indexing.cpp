#include "ops/indexing.hpp"

#include "ir/arithmetic.hpp"
#include "ops/checks.hpp"
#include "ops/numbers.hpp"
#include "ops/pointwise.hpp"
#include "ops/reductions.hpp"
#include "ops/scatter.hpp"
#include "ops/tracing.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"

namespace frit::ops {
namespace {

Value as_i64(std::string_view name, const Value& indices) {
  if (!is_integer(indices->dtype)) {
    refuse("{}: indices must be integers, but got {}", name, describe(indices));
  }
  // The largest u64 values must not turn into negative indices.
  return astype(indices->dtype == u64 ? minimum(indices, max_elements) : indices, i64);
}

Values element_indices(std::string_view name, const Value& source, const Value& indices, int axis) {
  bool fits = indices->rank() == source->rank();
  Values result;
  for (int other = 0; fits && other < source->rank(); ++other) {
    fits = other == axis ||
           Tracing::expect(ir::less_equal(indices->shape[other], source->shape[other]));
    result.push_back(other == axis ? as_i64(name, indices) : iota(indices->shape, other));
  }
  if (!fits) refuse("{}: the indices {} do not fit {}", name, describe(indices), describe(source));
  return result;
}

Values slice_indices(std::string_view name, const Value& source, const Value& indices, int batch,
                     std::string_view subject) {
  const int leading = indices->rank() - 1;
  const int64_t depth = leading < 0 ? 0 : fixed_size(name, indices->shape.back());
  if (depth < 1 || batch < 0 || batch > leading || batch + depth > source->rank() ||
      !same_shape(part_of(source->shape, 0, batch), part_of(indices->shape, 0, batch))) {
    refuse("{}: the indices {} do not fit {}", name, describe(indices), describe(source));
  }
  const int rest = batch + static_cast<int>(depth);
  const Shape shape =
      joined(part_of(indices->shape, 0, leading), part_of(source->shape, rest, source->rank()));
  Values result;
  for (int axis = 0; axis < source->rank(); ++axis) {
    if (axis < batch || axis >= rest) {
      result.push_back(iota(shape, axis < batch ? axis : leading + axis - rest));
      continue;
    }
    Value index = pick(indices, leading, axis - batch);
    index = as_i64(name, subject.empty() ? index : checked(subject, index, source, axis));
    result.push_back(broadcast_to(expand_dims(index, axis_range(leading, count(shape))), shape));
  }
  return result;
}

}  // namespace

Value scatter_into(const Value& base, const Value& updates, Values indices, Op combine,
                   bool unique) {
  if (base->dtype == boolean && combine != Op::constant) {
    combine = combine == Op::add || combine == Op::maximum ? Op::bit_or : Op::bit_and;
  }
  const Value spread = broadcast_to(astype(updates, base->dtype), indices[0]->shape);
  return ops::scatter(base, spread, std::move(indices), combine, unique);
}

Value take(const Value& source, const Value& indices, int axis) {
  const Value index = as_i64("take", indices);
  const Shape shape = joined(joined(part_of(source->shape, 0, axis), indices->shape),
                             part_of(source->shape, axis + 1, source->rank()));
  check_shape("take", shape);
  const int after = axis + indices->rank();
  const int64_t most = source->shape[axis]->high;
  if (const auto element = uniform_element(index);
      element && !is_users_number(*element) && ir::product(shape).known() != 0 &&
      (*element)->low >= -most && (*element)->low < most) {
    return broadcast_to(expand_dims(pick(source, axis, *element), axis_range(axis, after)), shape);
  }
  // Narrow indices widen last, so that a stored table of them stays small and keeps its bounds.
  const Value spread = broadcast_to(expand_dims(indices->dtype == u64 ? index : indices,
                                                axis_range(indices->rank(), count(shape) - axis)),
                                    shape);
  Values all;
  for (int other = 0; other < source->rank(); ++other) {
    all.push_back(other == axis ? astype(spread, i64)
                                : iota(shape, other < axis ? other : other + after - axis - 1));
  }
  return ir::gather(source, all);
}

Value take_along_axis(const Value& source, const Value& indices, int axis) {
  return ir::gather(source, element_indices("take_along_axis", source, indices, axis));
}

Value put_along_axis(const Value& base, const Value& indices, const Value& updates, int axis,
                     Op combine, bool unique) {
  return scatter_into(base, updates, element_indices("put_along_axis", base, indices, axis),
                      combine, unique);
}

Value put_at(const Value& base, const Values& indices, const Value& updates, Op combine,
             bool unique) {
  Shape leading;
  for (const Value& index : indices) leading = broadcast_shapes("put_at", leading, index->shape);
  const Shape shape = joined(leading, part_of(base->shape, count(indices), base->rank()));
  Values all;
  for (const Value& index : indices) {
    // Narrow indices widen last, as in `take`.
    const Value spread =
        expand_dims(broadcast_to(index, leading), axis_range(count(leading), count(shape)));
    all.push_back(as_i64("put_at", broadcast_to(spread, shape)));
  }
  for (int axis = count(leading); axis < count(shape); ++axis) all.push_back(iota(shape, axis));
  return scatter_into(base, updates, std::move(all), combine, unique);
}

Value gather_nd(const Value& source, const Value& indices, int batch, std::string_view subject) {
  return ir::gather(source, slice_indices("gather", source, indices, batch, subject));
}

Value scatter_nd(const Value& base, const Value& indices, const Value& updates, Op combine,
                 std::string_view subject) {
  return scatter_into(base, updates, slice_indices("scatter", base, indices, 0, subject), combine,
                      false);
}

Value true_positions(const Value& mask, const Expr& total) {
  if (total.known() == 0) return full({total}, i64, 0);
  const Expr& length = mask->shape[0];
  const bool is_short = Tracing::decide(ir::less_equal(length, ir::highest(i32))) == true;
  const DType type = is_short ? i32 : i64;
  const Value places = astype(iota({length}), type);
  const Value found = cumulative(Op::add, astype(mask, type), 0);
  // A stable partition: each element has a slot of its own, so the moves need no order and no test.
  const Value slots = where(mask, found - 1, places - found + astype(from_size(total), type));
  const Value moved = put_along_axis(full({length}, type, 0), slots, places, 0, Op::constant, true);
  return astype(narrow(moved, 0, 0, ir::minimum(total, length)), i64);
}

}  // namespace frit::ops
