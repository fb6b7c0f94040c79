#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// Backend::prepare for any GPU.
void prepare_for_gpu(ir::Program& program, const Target& target);

const Backend& amd_backend();
const Backend& opencl_backend();
const Backend& vulkan_backend();

}  // namespace frit
