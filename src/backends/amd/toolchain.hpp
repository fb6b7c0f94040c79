#pragma once

#include <memory>

#include "codegen/toolchain.hpp"
#include "target/target.hpp"

namespace frit::foreign {

/// Compiles a user's HIP C++ to a code object.
using HipCompiler = std::string (*)(const std::string& source, const Target& target);

/// Takes a code object, or HIP C++ for `compiler`.
std::unique_ptr<Toolchain> code_object_toolchain(const Target& target, HipCompiler compiler);

}  // namespace frit::foreign
