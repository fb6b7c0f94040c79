#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// The skeletons of the target's family, and Mesa's compilers for the rest.
const Backend& mesa_backend(const Target& target);

}  // namespace frit
