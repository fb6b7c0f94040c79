#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// The back end that compiles for a target.
const Backend& backend_for(const Target& target);

}  // namespace frit
