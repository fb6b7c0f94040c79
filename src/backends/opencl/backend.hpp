#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// Any device with an OpenCL driver, with kernels in OpenCL C.
const Backend& opencl_backend();

}  // namespace frit
