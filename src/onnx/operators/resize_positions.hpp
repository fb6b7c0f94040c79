#pragma once

#include "onnx/call.hpp"

/// Where the pixels of a Resize's result lie in its source.
namespace frit::onnx {

enum class Mapping : std::uint8_t {
  half_pixel,
  half_pixel_symmetric,
  pytorch_half_pixel,
  align_corners,
  asymmetric,
  crop,
  half_pixel_for_nearest,
};

/// What a Resize does along one axis.
struct Scaling {
  int axis = 0;
  Expr from, to;
  Expr scale;  ///< an f64 for the host; null where the sizes alone set the scale
  /// The scale as a ratio of two u64, for kernels.
  Expr above, below;
  double start = 0, end = 1;  ///< of the cropped region

  [[nodiscard]] std::optional<double> known_scale() const;
  /// Whether the sizes and the scale are constants, so that tables are made when compiling.
  [[nodiscard]] bool is_fixed() const;
  /// Whether the axis stays as it is.
  [[nodiscard]] Expr is_idle() const;
};

/// Each position is whole + part / unit, with 0 <= part < unit. `whole` is an i64, and the other
/// two are both i64 or both f64.
struct Positions {
  Value whole, part, unit;
};

/// A table of constants is computed in f64, and so is one for an `image` of that type. Any other is
/// computed in integers, since some devices lack f64. With `snap`, a quotient by the scale is
/// rounded to the scale's own type, which makes 1 / 0.2f pixel 5, and not just short of it.
Positions source_positions(const Call& call, const Scaling& scaling, Mapping mapping, DType image,
                           bool snap);

}  // namespace frit::onnx
