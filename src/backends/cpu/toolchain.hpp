#pragma once

#include <memory>

#include "codegen/toolchain.hpp"
#include "target/target.hpp"

namespace frit::foreign {

/// Takes C source, in which CUDA's names for blocks and threads are defined.
std::unique_ptr<Toolchain> c_toolchain(const Target& target);

}  // namespace frit::foreign
