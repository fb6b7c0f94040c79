#pragma once

#include "ops/shape.hpp"

/// Axes are already resolved. With `keep`, the reduced ones stay with size 1.
namespace frit::ops {

/// `op` is one that ir::identity knows. The result has the operand's type.
Value reduction(Op op, const Value& source, Axes axes, bool keep = false);
Value sum(const Value& source, const Axes& axes, bool keep = false);
Value mean(const Value& source, const Axes& axes, bool keep = false);
/// The mean squared deviation.
Value variance(const Value& source, const Axes& axes, bool keep = false);
Value logsumexp(const Value& source, const Axes& axes, bool keep = false);
/// The first (or last) position of the minimum or maximum. NaN counts as either.
Value arg_extreme(Op op, const Value& source, int axis, bool keep = false, bool last = false);

/// The running form of a reduction. `exclusive` leaves out each element's own contribution.
Value cumulative(Op op, const Value& source, int axis, bool exclusive = false);

Value softmax(const Value& source, const Axes& axes);
Value log_softmax(const Value& source, const Axes& axes);

/// A normalisation and its statistics, all in f32 or f64. The statistics keep their axes.
struct Normalized {
  Value result, mean, inverse_deviation;
};
/// (source - mean) / sqrt(variance + epsilon). Without `centre`, the mean is taken as 0.
Normalized normalize(const Value& source, const Axes& axes, double epsilon, bool centre = true);
/// Normalises, applies the optional scale and shift, and rounds to the source's type.
Value layer_norm(const Value& source, const Axes& axes, const Value& scale, const Value& shift,
                 double epsilon, bool centre = true);
/// source * scale + shift in the source's type and shape. Either may be null.
Value affine(const Value& source, const Value& scale, const Value& shift);

}  // namespace frit::ops
