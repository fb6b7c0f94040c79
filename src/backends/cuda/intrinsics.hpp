#pragma once

#include "codegen/simt_dialect.hpp"

namespace frit::codegen::cuda {

/// Writes an intrinsic as PTX. A function with shared memory must have declared `base`, the 32-bit
/// address of that memory.
void write_intrinsic(SimtDialect& printer, const ir::Statement& statement);

}  // namespace frit::codegen::cuda
