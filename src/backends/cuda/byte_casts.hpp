#pragma once

#include "ir/kernel.hpp"

namespace frit::codegen::cuda {

/// Rewrites quantising and dequantising into forms with the same results that avoid the unit for
/// roundings and conversions, which has an eighth of the rate of additions. The extrema of bytes
/// are taken in 32 bits.
void cheapen_byte_casts(ir::Program& program);

}  // namespace frit::codegen::cuda
