#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// The Adreno 630 through the kernel driver alone, with code from Mesa's ir3.
const Backend& adreno_backend();

}  // namespace frit
