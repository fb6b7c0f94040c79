#pragma once

#include <memory>

#include "codegen/toolchain.hpp"
#include "target/target.hpp"

namespace frit::foreign {

/// Takes CUDA C++ for NVRTC, PTX or a cubin.
std::unique_ptr<Toolchain> cuda_toolchain(const Target& target);

}  // namespace frit::foreign
