#pragma once

#include "backends/vulkan/writer.hpp"
#include "ir/expr.hpp"

namespace frit::codegen::spirv {

/// An operation on scalars. With `refines`, a quotient or a square root gets one step of Newton's
/// method, since Vulkan allows them an error of a few ulps.
Id operate(Writer& writer, const ir::Expr& operation, const Words& operands, bool refines);
Id convert(Writer& writer, Id value, DType from, DType to);

}  // namespace frit::codegen::spirv
