#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// The host's processor, with kernels in C.
const Backend& cpu_backend();

}  // namespace frit
