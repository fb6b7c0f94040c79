#pragma once

#include "onnx/call.hpp"

namespace frit::onnx {

/// Integers, with a scale and a zero point that are ready to broadcast. Either may be null.
struct Quantized {
  Value levels, scale, zero;
};

/// With the inputs `scale` and `zero` of a node, which are -1 if it has none. They have one number,
/// or one for each position along `axis` of `levels`; any other size is refused.
Quantized quantized_input(const Call& call, const Value& levels, int scale, int zero,
                          std::optional<int> axis = {});
/// As DynamicQuantizeLinear does.
Quantized quantize_dynamically(const Value& source);
/// The f32 product of two quantised matrices.
Value quantized_product(const Quantized& a, const Quantized& b);

}  // namespace frit::onnx
