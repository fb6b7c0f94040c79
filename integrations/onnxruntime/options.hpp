#pragma once

#include <frit/model.hpp>

#include "api.hpp"

namespace frit::plugin {

/// The provider's options in a session. Refuses any that it does not know.
ModelOptions read_options(const OrtSessionOptions* session, const std::string& device);

}  // namespace frit::plugin
