#pragma once

#include "onnx/call.hpp"

namespace frit::onnx {

bool is_narrow_float(Element element);
/// The numbers that a tensor stands for: a narrow float as f32, anything else as it is.
Value decode(const Item& item);
/// Converts as Cast does, with the node's `saturate` and `round_mode` attributes.
Item encode(const Call& call, const Value& source, Element element);

}  // namespace frit::onnx
