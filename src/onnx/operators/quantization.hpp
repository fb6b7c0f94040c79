#pragma once

#include "onnx/call.hpp"

namespace frit::onnx {

/// The f32 product of two quantised matrices. The zero points may be null.
Value quantized_product(const Value& a, const Value& a_scale, const Value& a_zero, const Value& b,
                        const Value& b_scale, const Value& b_zero);

}  // namespace frit::onnx
