#pragma once

#include "onnx/call.hpp"

/// Keeps the work between DequantizeLinear and QuantizeLinear in integers.
namespace frit::onnx {

/// (x - zero) * scale as a float of at least 32 bits. Both are broadcast; `zero` may be null.
Value dequantized(const Value& x, const Value& scale, const Value& zero);

/// Whether a value is what `dequantized` makes of integers, or a view of that.
bool is_dequantized(const Value& x);
/// An operator's result, with its sums and products of dequantised bytes done in integers.
Value with_integer_sums(const Call& call, const Value& result);

/// Rounds, shifts by the zero point and saturates.
Value to_integer(const Value& x, const Value& zero, Element element);
/// The same of x / scale, for an f32. Where x comes from integers, the scales are joined.
Value quantized(const Call& call, const Value& x, const Value& scale, const Value& zero,
                Element element);

}  // namespace frit::onnx
