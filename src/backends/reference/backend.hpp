#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// Host memory for the interpreter that results are checked against. It compiles nothing.
const Backend& reference_backend();

}  // namespace frit
