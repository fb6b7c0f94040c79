#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// AMD GPUs through ROCm's runtime. Its generated code is that of the back end `amd`.
const Backend& hip_backend();

}  // namespace frit
