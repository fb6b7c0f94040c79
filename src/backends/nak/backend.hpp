#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// NVIDIA GPUs through CUDA's driver, with code from Mesa's NAK.
const Backend& nak_backend();

}  // namespace frit
