#pragma once

#include "ops/shape.hpp"

/// Resampling along one axis, at the positions that PyTorch uses. The axis is not empty.
namespace frit::ops {

Value resample_nearest(const Value& source, int axis, const Expr& size);
/// Of an f32 or f64 source, from two neighbours or, if `cubic`, from four.
Value resample_smooth(const Value& source, int axis, const Expr& size, bool cubic,
                      bool align_corners);

}  // namespace frit::ops
