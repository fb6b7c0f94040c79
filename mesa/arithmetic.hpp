#pragma once

#include "shader.hpp"

namespace frit::mesa {

Value convert(Shader& shader, Value value, DType from, DType to);

/// An operation on scalars. `refines` corrects a division or square root that the processor only
/// approximates.
Value operate(Shader& shader, const ir::Expr& operation, Values operands, bool refines);

}  // namespace frit::mesa
