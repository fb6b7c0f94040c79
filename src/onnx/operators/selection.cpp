#include "onnx/operators.hpp"

// Operators whose results have a size that depends on the data. A run measures that size.
namespace frit::onnx {
namespace {

/// Unique sorts slices by each of their elements in turn.
constexpr int64_t widest_unique_slice = 256;

Value flattened(const Value& x) { return reshape_to(x, {ir::product(x->shape)}); }
Value count_true(const Value& mask, const Axes& axes) { return sum(astype(mask, i64), axes); }

/// The row-major positions of the true elements.
Value find_true(const Call& call, const Value& mask) {
  const Value flat = flattened(astype(mask, boolean));
  return true_positions(flat, call.length(count_true(flat, {0})));
}

/// One vector per axis.
Values coordinates_of(Value positions, const Shape& shape) {
  Values coordinates(shape.size());
  for (int axis = count(shape) - 1; axis >= 0; --axis) {
    coordinates[axis] = remainder(positions, from_size(shape[axis]));
    positions = floor_divide(positions, from_size(shape[axis]));
  }
  return coordinates;
}

Results nonzero(const Call& call) {
  const Shape shape = call[0]->rank() == 0 ? Shape{1} : call[0]->shape;
  return stack(coordinates_of(find_true(call, call[0]), shape), 0);
}

Results compress(const Call& call) {
  const Value source = call.has("axis") ? call[0] : flattened(call[0]);
  const int axis = call.has("axis") ? call.axis(0) : 0;
  return take(source, find_true(call, slice(call(1, 1), 0, 0, source->shape[axis])), axis);
}

Results unique(const Call& call) {
  const Value source = call.has("axis") ? call[0] : flattened(call[0]);
  const int axis = call.has("axis") ? call.axis(0) : 0;
  const Expr length = source->shape[axis];
  const Value moved = move_axis(source, axis, 0);
  const int64_t width =
      bounded("the size of a slice",
              fixed_size("unique", ir::product(part_of(moved->shape, 1, moved->rank()))), 0,
              widest_unique_slice);
  const Value rows = reshape_to(moved, {length, width});
  Value order = iota({length});
  for (int64_t column = width - 1; column >= 0; --column) {
    order = take(order, argsort(take(pick(rows, 1, column), order, 0), 0), 0);
  }
  const Value sorted = take(rows, order, 0);
  const Value starts = equal(iota({length}), 0) |
                       reduction(Op::bit_or, not_equal(sorted, pad_axis(sorted, 0, 1, -1)), {1});
  const Value begins = find_true(call, starts);
  const Value ends = slice(concatenate({begins, vector_of({length})}, 0), 0, 1, max_elements);
  Value firsts = take(order, begins, 0);
  Value counts = ends - begins;
  Value groups = cumulative(Op::add, astype(starts, i64), 0) - 1;
  if (!call.flag("sorted", true)) {
    const Value appearance = argsort(firsts, 0);
    firsts = take(firsts, appearance, 0);
    counts = take(counts, appearance, 0);
    groups = take(argsort(appearance, 0), groups, 0);
  }
  return Values{take(source, firsts, axis), firsts,
                put_along_axis(full({length}, i64, 0), order, groups, 0, Op::constant, true),
                counts};
}

/// [..., boxes, 4] gives the intersection over union of every pair, [..., boxes, boxes].
Value overlaps(const Value& boxes, bool centred) {
  const int last = boxes->rank() - 1;
  const auto rows = [&](const Value& x) { return expand_dims(x, {last}); };
  const auto columns = [&](const Value& x) { return expand_dims(x, {last - 1}); };
  Values sides, shared;
  for (const int axis : {0, 1}) {
    const Value a = pick(boxes, last, axis);
    const Value b = pick(boxes, last, axis + 2);
    const Value low = centred ? a - b / 2 : minimum(a, b);
    const Value high = centred ? a + b / 2 : maximum(a, b);
    sides.push_back(high - low);
    shared.push_back(relu(minimum(rows(high), columns(high)) - maximum(rows(low), columns(low))));
  }
  const Value areas = sides[0] * sides[1];
  const Value common = shared[0] * shared[1];
  return common / (rows(areas) + columns(areas) - common);
}

/// A box stays unless a better one that stays overlaps it. Repeating that rule for all boxes at
/// once settles at least one more box per round, and ends at the greedy algorithm's result.
Results suppress_boxes(const Call& call) {
  const Value& scores = call(1, 3);
  require(same_shape(call[0]->shape, {scores->shape[0], scores->shape[2], 4}), call,
          "four numbers for each box that has a score");
  if (!call.has(2) || ir::product(scores->shape).known() == 0) return full({0, 3}, i64, 0);
  const Value eligible = call.has(4) ? less(scalar(call[4]), scores) : ~isnan(scores);
  // Only the boxes that pass the threshold are sorted and compared.
  const Value passing = count_true(eligible, {2});
  const Shape shape{scores->shape[0], scores->shape[1],
                    call.length(relu(reduction(Op::maximum, passing, {0, 1})))};
  const Value slots =
      where(eligible, cumulative(Op::add, astype(eligible, i64), 2, true), from_size(shape[2]));
  const Value chosen =
      put_along_axis(full(shape, i64, 0), slots, iota(scores->shape, 2), 2, Op::constant, true);
  const Value candidates = less(iota(shape, 2), expand_dims(passing, {2}));
  const Value ranked = where(candidates, take_along_axis(scores, chosen, 2),
                             ir::formula({}, ir::identity(Op::maximum, scores->dtype)));
  const Value order = take_along_axis(chosen, argsort(ranked, 2, true), 2);
  const Value boxes = gather_nd(call[0], expand_dims(order, {3}), 1);

  const Shape pairs{order->shape[2], order->shape[2]};
  const Value beats = less(iota(pairs, 1), iota(pairs, 0)) &
                      less(call.has(3) ? scalar(call[3]) : full({}, f32, 0),
                           overlaps(widen(boxes), call.flag("center_point_box")));
  const auto round = [&](const Expr& /*trip*/, const Values& carried) -> Values {
    const Value next =
        candidates & ~reduction(Op::bit_or, beats & expand_dims(carried[1], {2}), {3});
    return {reduction(Op::bit_or, next ^ carried[1], {0, 1, 2}), next};
  };
  Value kept = loop({.conditional = true}, {full({}, boolean, 1), candidates}, round)[1];
  kept = kept & less_equal(cumulative(Op::add, astype(kept, i64), 2), scalar(call[2]));
  const Value positions = find_true(call, kept);
  Values selected = coordinates_of(positions, kept->shape);
  selected[2] = take(flattened(order), positions, 0);
  return stack(selected, 1);
}

constexpr Operator selection_table[] = {
    {"NonZero", nonzero},
    {"Compress", compress},
    {"Unique", unique},
    {"NonMaxSuppression", suppress_boxes},
};

}  // namespace

Operators selection_operators() { return selection_table; }

}  // namespace frit::onnx
