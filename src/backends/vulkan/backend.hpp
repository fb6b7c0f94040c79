#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// Any device with a Vulkan driver, with kernels in SPIR-V that frit writes itself.
const Backend& vulkan_backend();

}  // namespace frit
