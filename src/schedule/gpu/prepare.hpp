#pragma once

#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {

/// Each changes `kernel`, and appends to `before` the kernels that make its operands.
void prepare_contraction(ir::Kernel& kernel, ir::Program& program, std::vector<ir::Kernel>& before,
                         const Target& target);
void prepare_attention(ir::Kernel& kernel, ir::Program& program, std::vector<ir::Kernel>& before,
                       const Target& target);

/// Removes the constant factors of `operand`, and returns `result` with them applied instead.
ir::Expr move_scale(ir::Expr& operand, ir::Expr result);

}  // namespace frit::schedule::gpu
