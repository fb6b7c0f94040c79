#pragma once

#include "codegen/backend.hpp"

namespace frit {

const Backend& opencl_backend();

}  // namespace frit
