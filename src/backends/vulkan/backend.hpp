#pragma once

#include "codegen/backend.hpp"

namespace frit {

const Backend& vulkan_backend();

}  // namespace frit
