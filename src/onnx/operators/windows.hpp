#pragma once

#include "onnx/call.hpp"

namespace frit::onnx {

/// The window that a node's attributes describe, complete and with `auto_pad` applied.
Window window_of(const Call& call, const Value& source, Shape kernel);
/// A convolution as the node's attributes describe it. `bias` may be null.
Value convolve(const Call& call, const Value& source, const Value& weights, const Value& bias);

}  // namespace frit::onnx
