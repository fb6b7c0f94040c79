#include "ops/sorting.hpp"

#include <algorithm>
#include <bit>
#include <limits>

#include "ops/control.hpp"
#include "ops/indexing.hpp"
#include "ops/math.hpp"
#include "ops/reductions.hpp"
#include "ops/tracing.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"

// A sort by ranks: every element counts those that precede it and moves there. Short runs count
// directly. Longer ones merge several sorted runs at a time, counting by binary search.
namespace frit::ops {
namespace {

constexpr int64_t longest_counted = 512;
constexpr int64_t first_run = 128;
constexpr int64_t most_ways = 8;

struct Sorted {
  Value keys, positions;
};

/// Whether `a` sorts strictly before `b`.
Value precedes(const Value& a, const Value& b, bool descending) {
  if (descending) return precedes(b, a, false);
  return is_float(a->dtype) ? less(a, b) | (isnan(b) & ~isnan(a)) : less(a, b);
}

/// As `precedes`, with ties going to `a` where it came `earlier`.
Value stays_before(const Value& a, const Value& b, const Value& earlier, bool descending) {
  return where(earlier, ~precedes(b, a, descending), precedes(a, b, descending));
}

/// Moves the elements of each row of `ranks` to their places.
Sorted place(const Sorted& from, const Value& ranks) {
  const auto move = [&](const Value& part) {
    return put_along_axis(full(ranks->shape, part->dtype, 0), ranks, reshape_to(part, ranks->shape),
                          ranks->rank() - 1, Op::constant, true);
  };
  return {move(from.keys), move(from.positions)};
}

/// Sorts each row of [rows, length].
Sorted sort_by_counting(const Sorted& from, bool descending) {
  const Shape pairs{from.keys->shape[1], from.keys->shape[1]};
  const Value before = stays_before(expand_dims(from.keys, {1}), expand_dims(from.keys, {2}),
                                    less(iota(pairs, 1), iota(pairs, 0)), descending);
  return place(from, sum(astype(before, i32), {2}));
}

/// Merges each `ways` neighbouring rows of [rows, run], where `run` is a power of two.
Sorted merge_runs(const Sorted& from, const Expr& groups, int64_t ways, int64_t run,
                  bool descending) {
  const Value runs = reshape_to(from.keys, {groups, ways, run});
  const Shape joint{groups, ways, run, ways};
  const Value own = expand_dims(runs, {3});
  const Value earlier = less(iota(joint, 3), iota(joint, 1));
  Value found = full(joint, i64, 0);
  for (int64_t half = run / 2;; half /= 2) {
    const int64_t step = std::max<int64_t>(half, 1);
    const Value probe = ir::gather(runs, {iota(joint, 0), iota(joint, 3), found + (step - 1)});
    found = found + astype(stays_before(probe, own, earlier, descending), i64) * step;
    if (half == 0) break;
  }
  const Value counts = where(equal(iota(joint, 3), iota(joint, 1)), iota(joint, 2), found);
  return place(from, reshape_to(sum(counts, {3}), {groups, ways * run}));
}

/// A key that nothing sorts after, so that padding with it stays at the end.
Expr last_key(DType dtype, bool descending) {
  if (is_float(dtype) && !descending) {
    return ir::number(dtype, std::numeric_limits<double>::quiet_NaN());
  }
  return ir::identity(descending ? Op::maximum : Op::minimum, dtype);
}

/// Batcher's bitonic network on [rows, length], in the form in which every comparison puts the
/// earlier element first. Missing partners then count as last, so the length may be any.
Value sort_by_network(const Sorted& from, bool descending) {
  const Shape& shape = from.keys->shape;
  const Value length = from_size(shape[1]), place = iota(shape, 1);
  const auto step = [&](const Expr& /*trip*/, const Values& carried) -> Values {
    const Value &run = carried[1], &gap = carried[2], &keys = carried[3], &positions = carried[4];
    // The first step of a merge mirrors each pair of runs.
    const Value partner = place ^ where(equal(gap, run), run * 2 - 1, gap);
    const Value other_keys = take_along_axis(keys, partner, 1);
    const Value other_positions = take_along_axis(positions, partner, 1);
    const Value is_before =
        stays_before(keys, other_keys, less(positions, other_positions), descending);
    const Value stays = less_equal(length, partner) | equal(is_before, less(place, partner));
    const Value is_merged = equal(gap, 1);
    const Value next_run = where(is_merged, run * 2, run);
    return {less(next_run, length), next_run, where(is_merged, next_run, floor_divide(gap, 2)),
            where(stays, keys, other_keys), where(stays, positions, other_positions)};
  };
  return loop({.conditional = true},
              {less(1, length), from_size(1), from_size(1), from.keys, from.positions}, step)[4];
}

Value sort_open_rows(const Value& keys, bool descending) {
  // Beyond this, the network's few hundred passes are less work than all pairs.
  constexpr int64_t longest = 1024;
  const Sorted from{keys, iota(keys->shape, 1)};
  return branch(
      ir::formula({}, ir::less_equal(keys->shape[1], longest)),
      [&] { return Values{sort_by_counting(from, descending).positions}; },
      [&] { return Values{sort_by_network(from, descending)}; })[0];
}

Value sort_rows(const Value& keys, bool descending) {
  const Expr& rows = keys->shape[0];
  const Expr& length = keys->shape[1];
  if (length->high <= longest_counted) {
    return sort_by_counting({keys, iota(keys->shape, 1)}, descending).positions;
  }
  if (!length.known()) return sort_open_rows(keys, descending);
  const auto padded = static_cast<int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length->high)));
  const Shape runs{rows * (padded / first_run), first_run};
  const Value filled = pad_axis(keys, 1, 0, padded - length, last_key(keys->dtype, descending));
  Sorted sorted = sort_by_counting(
      {reshape_to(filled, runs), reshape_to(iota(filled->shape, 1), runs)}, descending);
  for (int64_t run = first_run; run < padded;) {
    const int64_t ways = std::min(most_ways, padded / run);
    sorted = merge_runs(sorted, rows * (padded / run / ways), ways, run, descending);
    run *= ways;
  }
  return narrow(sorted.positions, 1, 0, length);
}

}  // namespace

Value argsort(const Value& source, int axis, bool descending) {
  if (ir::product(source->shape).known() == 0) return full(source->shape, i64, 0);
  if (is_fp8(source->dtype)) return argsort(widen(source), axis, descending);
  const Value last = move_axis(source->dtype == boolean ? astype(source, u8) : source, axis, -1);
  const Expr rows = ir::product(part_of(last->shape, 0, last->rank() - 1));
  const Value order = sort_rows(reshape_to(last, {rows, last->shape.back()}), descending);
  return move_axis(reshape_to(order, last->shape), -1, axis);
}

Selection top_k(const Value& source, const Expr& k, int axis, bool largest) {
  if (!Tracing::expect(ir::in_range(k, source->shape.at(axis) + 1))) {
    refuse("top_k: cannot take {} elements from axis {} of {}", ir::to_string(k), axis,
           describe(source));
  }
  const Value chosen = k.known() == 1 && largest
                           ? arg_extreme(Op::maximum, source, axis, true)
                           : narrow(argsort(source, axis, largest), axis, 0, k);
  return {take_along_axis(source, chosen, axis), chosen};
}

}  // namespace frit::ops
