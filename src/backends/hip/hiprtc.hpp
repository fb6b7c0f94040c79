#pragma once

#include "target/target.hpp"

namespace frit::codegen::hip {

/// Compiles a user's source with ROCm's hiprtc and its headers, through the cache.
std::string compile_with_hiprtc(const std::string& source, const Target& target);

}  // namespace frit::codegen::hip
