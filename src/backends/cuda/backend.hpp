#pragma once

#include "codegen/backend.hpp"

namespace frit {

const Backend& cuda_backend();

}  // namespace frit
