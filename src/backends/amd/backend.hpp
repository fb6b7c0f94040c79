#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// RDNA3 GPUs through the kernel driver alone. It also has the named targets of all AMD GPUs.
const Backend& amd_backend();

}  // namespace frit
