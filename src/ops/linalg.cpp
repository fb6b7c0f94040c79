#include "ops/linalg.hpp"

#include <limits>

#include "ops/control.hpp"
#include "ops/indexing.hpp"
#include "ops/math.hpp"
#include "ops/reductions.hpp"
#include "ops/sorting.hpp"
#include "ops/views.hpp"

namespace frit::ops {
namespace {

/// The rows and columns of matrices of one rank. What it picks keeps its axes.
struct Grid {
  explicit Grid(const Value& matrix) : down(matrix->rank() - 2), across(matrix->rank() - 1) {}

  [[nodiscard]] Value row(const Value& matrix, const Expr& number) const {
    return expand_dims(pick(matrix, down, number), {down});
  }
  [[nodiscard]] Value column(const Value& matrix, const Expr& number) const {
    return expand_dims(pick(matrix, across, number), {across});
  }
  [[nodiscard]] Value rows_of(const Value& matrix) const {
    return iota({matrix->shape[down], 1}, 0);
  }
  [[nodiscard]] Value columns_of(const Value& matrix) const {
    return iota({matrix->shape[across]});
  }
  /// One number for each matrix.
  [[nodiscard]] Value each(const Value& matrix, DType dtype, double number) const {
    return full(joined(part_of(matrix->shape, 0, down), {1, 1}), dtype, number);
  }
  [[nodiscard]] Value bare(const Value& numbers) const { return squeeze(numbers, {down, across}); }

  int down, across;
};

/// A divisor or a radicand with 1 for 0, so that neither a result nor a gradient becomes NaN.
Value unless_zero(const Value& x) { return where(equal(x, 0), 1, x); }

Value safe_root(const Value& x) { return where(equal(x, 0), 0, sqrt(unless_zero(x))); }

/// Makes each row orthogonal to its mirror image in the matrix. Also tells whether any was not.
Values rotate_pairs(const Value& matrix) {
  const Grid grid(matrix);
  const double epsilon = matrix->dtype == f64 ? std::numeric_limits<double>::epsilon()
                                              : std::numeric_limits<float>::epsilon();
  const Value partner = flip(matrix, grid.down);
  const Value own = sum(matrix * matrix, {grid.across}, true), other = flip(own, grid.down);
  const Value shared = sum(matrix * partner, {grid.across}, true);
  // The largest element is about 1, so shorter rows than these are rounding errors.
  const Value matters = less(4 * epsilon * sqrt(own * other), abs(shared)) &
                        less(epsilon * epsilon * epsilon, minimum(own, other));
  const Value gap = other - own;
  const Value is_first = less(grid.rows_of(matrix) * 2, from_size(matrix->shape[grid.down]));
  const Value reach = abs(gap) + hypot(gap, shared * 2);
  const Value slope = where(matters, shared * 2, 0) / where(matters, reach, 1);
  const Value tangent = where(less(0, gap) | (equal(gap, 0) & is_first), slope, -slope);
  return {(matrix - tangent * partner) * rsqrt(1 + tangent * tangent),
          reduction(Op::bit_or, matters, axis_range(0, matrix->rank()))};
}

}  // namespace

Value diagonal_of(const Value& matrix) {
  const Shape shape = part_of(matrix->shape, 0, matrix->rank() - 1);
  Exprs indices = ir::axes_of(shape);
  indices.push_back(indices.back());
  return ir::view(matrix, shape, {.indices = indices, .fill = ir::number(matrix->dtype, 0)});
}

Elimination eliminate(const Value& matrix) {
  const Grid grid(matrix);
  const auto step = [&](const Expr& trip, const Values& carried) -> Values {
    const Value& now = carried[0];
    const Value rows = grid.rows_of(now), here = from_size(trip), top = grid.row(now, trip);
    const Value best = arg_extreme(
        Op::maximum, where(less(rows, here), -1, abs(grid.column(now, trip))), grid.down, true);
    const Value chosen = take_along_axis(now, broadcast_to(best, top->shape), grid.down);
    const Value swapped = where(equal(rows, best), top, now);
    const Value factors = grid.column(swapped, trip) / unless_zero(grid.column(chosen, trip));
    return {
        where(less(rows, here), now, where(equal(rows, here), chosen, swapped - factors * chosen)),
        where(equal(best, here), carried[1], -carried[1])};
  };
  const Values last =
      loop({matrix->shape[grid.down]}, {matrix, grid.each(matrix, matrix->dtype, 1)}, step);
  return {last[0], grid.bare(last[1])};
}

Value substitute_back(const Value& upper) {
  const Grid grid(upper);
  const Expr& size = upper->shape[grid.down];
  const auto step = [&](const Expr& trip, const Values& carried) -> Values {
    const Value& now = carried[0];
    const Value rows = grid.rows_of(now), here = from_size(trip), column = grid.column(upper, trip);
    const Value solved = grid.row(now, trip) / grid.row(column, trip);
    return {where(less(rows, here), now - column * solved, where(equal(rows, here), solved, now))};
  };
  return loop({size, true}, {narrow(upper, grid.across, size, upper->shape[grid.across] - size)},
              step)[0];
}

CholeskyFactor cholesky(const Value& matrix) {
  const Grid grid(matrix);
  const Value rows = grid.rows_of(matrix), columns = grid.columns_of(matrix);
  const auto step = [&](const Expr& trip, const Values& carried) -> Values {
    const Value& now = carried[0];
    const Value here = from_size(trip), column = grid.column(now, trip);
    const Value pivot = grid.row(column, trip), factor = column / sqrt(pivot);
    const Value rest = now - factor * move_axis(factor, -1, -2);
    return {where(less(columns, here) | less(rows, columns), now,
                  where(equal(columns, here), factor, rest)),
            carried[1] | less_equal(pivot, 0)};
  };
  const Values last =
      loop({matrix->shape[grid.down]},
           {where(less(rows, columns), 0, matrix), grid.each(matrix, boolean, 0)}, step);
  return {last[0], grid.bare(last[1])};
}

Reflected householder(const Value& matrix, const Expr& inner) {
  const Grid grid(matrix);
  const Expr steps = ir::minimum(matrix->shape[grid.down], matrix->shape[grid.across]);
  const Value rows = grid.rows_of(matrix), columns = grid.columns_of(matrix);
  const auto reflected = [&](const Value& target, const Value& normal, const Value& gain) {
    return target - normal * (gain * sum(normal * target, {grid.down}, true));
  };
  const auto reduce = [&](const Expr& trip, const Values& carried) -> Values {
    const Value& now = carried[0];
    const Value here = from_size(trip);
    const Value column = where(less(rows, here), 0, grid.column(now, trip));
    // At the scale of its largest element, no square overflows.
    const Value unit = column / unless_zero(reduction(Op::maximum, abs(column), {grid.down}, true));
    const Value head = grid.row(unit, trip), tail = where(equal(rows, here), 0, unit);
    const Value has_tail = reduction(Op::bit_or, not_equal(tail, 0), {grid.down}, true);
    const Value length = sqrt(unless_zero(sum(unit * unit, {grid.down}, true)));
    const Value image = where(signbit(head), length, -length);
    const Value normal = where(equal(rows, here), 1, tail / (head - image));
    const Value gain = where(has_tail, (image - head) / image, 2);
    // With no tail LAPACK does not reflect. A reflection and then a change of the row's sign is the
    // same, and unlike it has the right gradient.
    const Value signs = where(equal(rows, here) & ~has_tail, -1, full({}, now->dtype, 1));
    return {where(less(rows, here), now, reflected(now, normal, gain) * signs), normal, gain,
            signs};
  };
  const Values reduced = loop({steps}, {matrix}, reduce);
  const auto expand = [&](const Expr& trip, const Values& carried) -> Values {
    return {reflected(carried[0] * row_of(reduced[3], trip), row_of(reduced[1], trip),
                      row_of(reduced[2], trip))};
  };
  const Value identity = broadcast_to(astype(equal(rows, iota({inner})), matrix->dtype),
                                      joined(part_of(matrix->shape, 0, grid.across), {inner}));
  return {loop({steps, true}, {identity}, expand)[0],
          narrow(where(less(columns, rows), 0, reduced[0]), grid.down, 0, inner)};
}

Value singular_values(const Value& matrix) {
  // Each sweep about doubles the digits, so only a matrix of rounding errors needs this many.
  constexpr int64_t most_sweeps = 60;
  const Grid grid(matrix);
  const Expr &height = matrix->shape[grid.down], &width = matrix->shape[grid.across];
  const Value scale =
      unless_zero(reduction(Op::maximum, abs(matrix), {grid.down, grid.across}, true));
  const Value even = pad_axis(matrix / scale, grid.down, 0, height % 2);
  const Expr& size = even->shape[grid.down];
  // A round-robin: the first row stays and the others move on, until each has met all.
  const auto meet = [&](const Expr& /*trip*/, const Values& carried) -> Values {
    const Values rotated = rotate_pairs(carried[0]);
    const Value seats = iota({size});
    const Value next = where(equal(seats, 1), from_size(size - 1), maximum(seats - 1, 0));
    return {take(rotated[0], next, grid.down), carried[1] | rotated[1]};
  };
  const auto sweep = [&](const Expr& /*trip*/, const Values& carried) -> Values {
    const Values swept = loop({ir::maximum(size - 1, 0)}, {carried[1], full({}, boolean, 0)}, meet);
    return {swept[1], swept[0]};
  };
  const Value orthogonal =
      loop({.count = most_sweeps, .conditional = true}, {full({}, boolean, 1), even}, sweep)[1];
  const Value lengths =
      squeeze(safe_root(sum(orthogonal * orthogonal, {grid.across}, true)) * scale, {grid.across});
  return narrow(take_along_axis(lengths, argsort(lengths, grid.down, true), grid.down), grid.down,
                0, ir::minimum(height, width));
}

}  // namespace frit::ops
