#pragma once

#include "ir/loop.hpp"

namespace frit::codegen::opencl {

/// One unit of OpenCL C 1.2 that needs no extension, but for f64. The functions must have been
/// through the back end's legalisation. With `fast_math`, exp and division in f32 are the
/// processor's approximations.
std::string print(const std::vector<const ir::Function*>& functions, bool fast_math);

}  // namespace frit::codegen::opencl
