#pragma once

#include "backends/mesa/plugin/shader.hpp"

namespace frit::mesa {

Value convert(Shader& shader, Value value, DType from, DType to);

/// Converts f32 to f16, for a processor whose own conversion gives zero for a subnormal result.
Value narrow_gradually(Shader& shader, Value value);

/// How to find the error of a division or square root that the processor only approximates.
enum class Refinement : std::uint8_t {
  none,
  fused,  ///< by a multiply-add
  split,  ///< of f32, where a multiply-add rounds twice
};

/// Writes an operation on scalars as NIR.
Value operate(Shader& shader, const ir::Expr& operation, Values operands, Refinement refinement);

}  // namespace frit::mesa
