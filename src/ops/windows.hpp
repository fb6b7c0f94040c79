#pragma once

#include "ops/shape.hpp"

/// Convolution and pooling of [batch, channels, spatial...] tensors.
namespace frit::ops {

/// One entry per spatial axis. An empty list means strides and dilations of 1, or no padding.
struct Window {
  Shape kernel;  ///< a convolution takes it from the weights
  Integers strides, dilations;
  Exprs before, after;
  bool ceil_mode = false;  ///< keeps a last window that overhangs the padding
};

/// Fills in the defaults and checks the window against the source.
Window complete(std::string_view name, const Value& source, Window window);
/// The distance that the kernel of a complete window covers along a spatial axis.
Expr span_of(const Window& window, int axis);
/// How many places a complete window takes along each of the `spatial` sizes.
Shape places_of(std::string_view name, const Shape& spatial, const Window& window);
/// [batch, channels, places..., kernel...], with `fill` in the padding.
Value sliding_windows(const Value& source, const Window& window, const Expr& fill);

/// The weights are [outputs, channels / groups, kernel...].
Value conv(const Value& source, const Value& weights, Window window, int64_t groups = 1);
/// The weights are [channels, outputs / groups, kernel...]. The padding crops the result, or
/// extends it where it is negative.
Value conv_transpose(const Value& source, const Value& weights, Window window, int64_t groups = 1);

Value max_pool(const Value& source, const Window& window);
Value average_pool(const Value& source, const Window& window, bool count_padding);

/// Refuses weights that do not fit the source of a convolution with this many groups.
void check_groups(std::string_view name, const Value& source, const Value& weights, int64_t groups,
                  bool transposed);

}  // namespace frit::ops
