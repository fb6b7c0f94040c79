#pragma once

#include "onnx/call.hpp"

namespace frit::onnx {

/// The weight of a sample at a distance, in the cubic convolution with parameter `a`.
Value cubic_weight(const Value& distance, double a);

}  // namespace frit::onnx
