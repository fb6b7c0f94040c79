#include <limits>

#include "onnx/operators.hpp"
#include "ops/tracing.hpp"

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

/// [batch, classes, 4, boxes] gives the intersection over union of each box of `a` with each of
/// `b`. The four are the two lower and the two upper bounds.
Value overlaps(const Value& a, const Value& b) {
  const auto rows = [&](int field) { return expand_dims(pick(a, 2, field), {3}); };
  const auto columns = [&](int field) { return expand_dims(pick(b, 2, field), {2}); };
  const auto shared = [&](int axis) {
    return relu(minimum(rows(axis + 2), columns(axis + 2)) - maximum(rows(axis), columns(axis)));
  };
  const auto area = [](const auto& side) { return (side(2) - side(0)) * (side(3) - side(1)); };
  const Value common = shared(0) * shared(1);
  return common / (area(rows) + area(columns) - common);
}

/// From [batch, boxes, 4] and positions [batch, classes, n] to what `overlaps` takes.
Value bounds_of(const Value& boxes, const Value& positions, bool centred) {
  const Value chosen = move_axis(widen(gather_nd(boxes, expand_dims(positions, {3}), 1)), 3, 2);
  const Value a = narrow(chosen, 2, 0, 2), b = narrow(chosen, 2, 2, 2);
  return centred ? concatenate({a - b / 2, a + b / 2}, 2)
                 : concatenate({minimum(a, b), maximum(a, b)}, 2);
}

/// A scalar as a size from 0 to `most`.
Expr measured(const Value& number, const Expr& most) {
  const auto natural = [&] { return relu(number); };
  return ir::minimum(
      Tracing::measure(Digest().add(number->serial), natural, Tracing::Sign::natural), most);
}

/// A box stays unless a better one that stays overlaps it. Repeating that rule for all boxes at
/// once settles at least one more box per round, and ends at the greedy algorithm's result.
Value survivors(const Value& candidates, const Value& overlapping) {
  const Shape pairs{candidates->shape[2], candidates->shape[2]};
  const Value beats = less(iota(pairs, 1), iota(pairs, 0)) & overlapping;
  const auto round = [&](const Expr& /*trip*/, const Values& carried) -> Values {
    const Value next =
        candidates & ~reduction(Op::bit_or, beats & expand_dims(carried[1], {2}), {3});
    return {reduction(Op::bit_or, next ^ carried[1], {0, 1, 2}), next};
  };
  return loop({.conditional = true}, {full({}, boolean, 1), candidates}, round)[1];
}

/// Takes the boxes in `order` a chunk at a time, until each class has `room` of them or has used
/// its `passing` ones. A chunk is compared with itself and with the boxes that were kept, so memory
/// is linear. Returns each class's count, and its boxes' positions.
Values keep_greedily(const Call& call, const Value& order, const Value& passing, const Expr& room) {
  constexpr int64_t chunk = 32;
  const Value threshold = call.has(3) ? scalar(call[3]) : full({}, f32, 0);
  const Shape classes = part_of(order->shape, 0, 2);
  const auto take_chunk = [&](const Expr& trip, const Values& carried) -> Values {
    const Value &counts = carried[1], &kept = carried[2], &kept_bounds = carried[3];
    const Value places =
        broadcast_to(iota({chunk}) + from_size(trip * chunk), joined(classes, {chunk}));
    const Value positions = take_along_axis(order, places, 2);
    const Value bounds = bounds_of(call[0], positions, call.flag("center_point_box"));
    const Expr filled = measured(reduction(Op::maximum, counts, {0, 1, 2}), room);
    // The slots that a class has not filled hold empty boxes, but the threshold may be negative.
    const Value hit = less(threshold, overlaps(bounds, narrow(kept_bounds, 3, 0, filled))) &
                      less(astype(iota({filled}), i32), astype(expand_dims(counts, {3}), i32));
    const Value stays = survivors(less(places, passing) & ~reduction(Op::bit_or, hit, {3}),
                                  less(threshold, overlaps(bounds, bounds)));
    const Value ends = counts + cumulative(Op::add, astype(stays, i64), 2);
    // Slots from `room` on are dropped.
    const Value slots = where(stays, ends - 1, from_size(room));
    const Value totals = minimum(narrow(ends, 2, chunk - 1, 1), from_size(room));
    const Value goes_on =
        less(totals, from_size(room)) & less(from_size(trip * chunk + chunk), passing);
    return {reduction(Op::bit_or, goes_on, {0, 1, 2}), totals,
            put_along_axis(kept, slots, positions, 2, Op::constant, true),
            put_along_axis(kept_bounds, broadcast_to(expand_dims(slots, {2}), bounds->shape),
                           bounds, 3, Op::constant, true)};
  };
  const Values last = loop(
      {.count = ir::ceil_div(order->shape[2], chunk), .conditional = true},
      {full({}, boolean, 1), full(passing->shape, i64, 0), full(joined(classes, {room}), i64, 0),
       full(joined(classes, {4, room}), widen(call[0])->dtype, 0)},
      take_chunk);
  return {last[1], last[2]};
}

/// Only the best few boxes are sorted, and more if those do not suffice.
Results suppress_boxes(const Call& call) {
  constexpr int64_t first_share = 3, growth = 8;
  const Value& scores = call(1, 3);
  require(same_shape(call[0]->shape, {scores->shape[0], scores->shape[2], 4}), call,
          "four numbers for each box that has a score");
  if (!call.has(2) || ir::product(scores->shape).known() == 0) return full({0, 3}, i64, 0);
  const Value eligible = call.has(4) ? less(scalar(call[4]), scores) : ~isnan(scores);
  const Value passing = astype(sum(astype(eligible, i32), {2}, true), i64);
  const Value most = relu(reduction(Op::maximum, passing, {0, 1, 2}));
  const Expr room = measured(minimum(scalar(call[2]), most), scores->shape[2]);
  const auto attempt = [&](const Expr& /*trip*/, const Values& carried) -> Values {
    const Value& sorted = carried[1];
    const Value keys = where(eligible, -scores, std::numeric_limits<double>::quiet_NaN());
    const Value order = top_k(keys, measured(sorted, scores->shape[2]), 2, false).indices;
    const Values kept = keep_greedily(call, order, minimum(passing, sorted), room);
    const Value needs_more = less(kept[0], from_size(room)) & less(sorted, passing);
    return {reduction(Op::bit_or, needs_more, {0, 1, 2}), minimum(sorted * growth, most), kept[0],
            kept[1]};
  };
  const Values last =
      loop({.conditional = true},
           {less(0, from_size(room)), minimum(from_size(room) * first_share, most),
            full(passing->shape, i64, 0), full({scores->shape[0], scores->shape[1], room}, i64, 0)},
           attempt);
  const Value positions = find_true(call, less(iota({room}), last[2]));
  Values selected = coordinates_of(positions, last[3]->shape);
  selected[2] = take(flattened(last[3]), positions, 0);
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
