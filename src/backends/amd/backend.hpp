#pragma once

#include "codegen/backend.hpp"

namespace frit {

const Backend& amd_backend();

}  // namespace frit
