#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// NVIDIA GPUs, with kernels in CUDA C that NVRTC compiles.
const Backend& cuda_backend();

}  // namespace frit
