#pragma once

#include <memory>

#include "codegen/toolchain.hpp"

namespace frit::foreign {

/// Takes OpenCL C or a driver's binary. The driver builds either when it loads the module.
std::unique_ptr<Toolchain> opencl_toolchain();

}  // namespace frit::foreign
