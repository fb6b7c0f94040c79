#pragma once

#include "ops/shape.hpp"

/// A negative index counts from the end. One that is out of range reads zero or is dropped, so
/// pass a user's indices through `checked` first. `combine` is as for ir::scatter.
namespace frit::ops {

/// The result has the shape of `indices` in place of `axis`.
Value take(const Value& source, const Value& indices, int axis);
/// The result has the shape of `indices`, whose other sizes are at most the source's.
Value take_along_axis(const Value& source, const Value& indices, int axis);
Value put_along_axis(const Value& base, const Value& indices, const Value& updates, int axis,
                     Op combine = Op::constant, bool unique = false);
/// `indices` are for the first axes of `base`, and broadcast together.
Value put_at(const Value& base, const Values& indices, const Value& updates, Op combine,
             bool unique);

/// The last axis of `indices` holds coordinates for the axes that follow the `batch` shared ones.
/// Given a `subject`, these check each coordinate themselves.
Value gather_nd(const Value& source, const Value& indices, int batch = 0,
                std::string_view subject = {});
Value scatter_nd(const Value& base, const Value& indices, const Value& updates,
                 Op combine = Op::constant, std::string_view subject = {});

/// The positions of the true elements of a vector that has exactly `total` of them.
Value true_positions(const Value& mask, const Expr& total);

}  // namespace frit::ops
