#include "ops/interpolation.hpp"

#include "ops/indexing.hpp"
#include "ops/math.hpp"
#include "ops/views.hpp"

namespace frit::ops {
namespace {

/// Keys' kernel with a = -0.75, at a distance of at most 1, or else of 1 to 2.
Value cubic_weight(const Value& distance, bool is_inner) {
  constexpr double a = -0.75;
  if (is_inner) return ((a + 2) * distance - (a + 3)) * distance * distance + 1;
  return (((distance - 5) * distance + 8) * distance - 4) * a;
}

}  // namespace

Value resample_nearest(const Value& source, int axis, const Expr& size) {
  const Expr& old = source->shape[axis];
  if (old == size) return source;
  return take(source, floor_divide(iota({size}) * from_size(old), from_size(size)), axis);
}

Value resample_smooth(const Value& source, int axis, const Expr& size, bool cubic,
                      bool align_corners) {
  const Expr& old = source->shape[axis];
  if (old == size) return source;
  // A position is a quotient of integers, so that its fraction is as exact far out as near 0.
  const Value places = iota({size}), last = from_size(old - 1);
  const Value below = from_size(align_corners ? ir::maximum(size - 1, 1) : size * 2);
  Value above = align_corners ? places * last : (places * 2 + 1) * from_size(old) - from_size(size);
  if (!cubic) above = maximum(above, 0);
  const Value whole = floor_divide(above, below);
  const Value fraction =
      along(astype(above - whole * below, source->dtype) / astype(below, source->dtype), axis,
            source->rank());
  const auto tap = [&](int offset) { return take(source, clip(whole + offset, 0, last), axis); };
  if (!cubic) return tap(0) * (1 - fraction) + tap(1) * fraction;
  return tap(-1) * cubic_weight(fraction + 1, false) + tap(0) * cubic_weight(fraction, true) +
         tap(1) * cubic_weight(1 - fraction, true) + tap(2) * cubic_weight(2 - fraction, false);
}

}  // namespace frit::ops
