#pragma once

#include "codegen/backend.hpp"

namespace frit {

/// The host's processor, with code from Mesa's gallivm.
const Backend& lvp_backend();

}  // namespace frit
