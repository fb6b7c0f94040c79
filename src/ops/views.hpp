#pragma once

#include "ops/shape.hpp"

namespace frit::ops {

Value full(const Shape& shape, DType dtype, double element);
/// The coordinate along `axis`, as i64.
Value iota(const Shape& shape, int axis = 0);
/// A size as an i64 scalar.
Value from_size(const Expr& size);
/// The element of a value that is evidently the same constant everywhere.
std::optional<Expr> uniform_element(const Value& source);

/// One size may be -1.
Value reshape_to(const Value& source, Shape shape);
Value broadcast_to(const Value& source, const Shape& shape);
Value transpose(const Value& source, const Axes& order);
Value move_axis(const Value& source, int from, int to);
/// Inserts dimensions of size 1 at these positions of the result.
Value expand_dims(const Value& source, Axes axes);
Value squeeze(const Value& source, const Axes& axes);
/// A vector or scalar laid along one axis of a tensor of this rank, ready to broadcast.
Value along(const Value& vector, int axis, int rank);

/// `length` elements from `start`, which the caller has checked.
Value narrow(const Value& source, int axis, const Expr& start, const Expr& length,
             int64_t step = 1);
struct Span {
  Expr start, length;
};
/// What Python's [start:stop:step] takes of an axis of this size. The step is not 0.
Span span_of_slice(const Expr& size, const Expr& start, const Expr& stop, int64_t step);
/// Python's source[start:stop:step] along an axis.
Value slice(const Value& source, int axis, const Expr& start, const Expr& stop, int64_t step = 1);
/// source[index] along an axis, which the result lacks. A negative index counts from the end.
Value pick(const Value& source, int axis, const Expr& index);
/// source[position], for a position that is known to be in range, such as the trip of a loop.
Value row_of(const Value& source, const Expr& position);
/// Gives a value the form of sizes that are already known to be equal to its own.
Value conform(const Value& source, const Shape& shape);
Value flip(const Value& source, int axis);
Value tile(const Value& source, const Exprs& repeats);
/// Each element `times` times in a row along an axis.
Value repeat(const Value& source, int axis, const Expr& times);
Values split(const Value& source, int axis, const Exprs& lengths);

enum class Border : std::uint8_t { constant, edge, reflect, wrap };

/// A negative amount crops. `fill` defaults to zero.
Value pad(const Value& source, const Exprs& before, const Exprs& after,
          Border border = Border::constant, const Expr& fill = {});
Value pad_axis(const Value& source, int axis, const Expr& before, const Expr& after,
               const Expr& fill = {});

Value concatenate(Values parts, int64_t axis);
Value stack(Values parts, int64_t axis);

}  // namespace frit::ops
