#pragma once

#include "codegen/runtime_compiler.hpp"
#include "target/target.hpp"

namespace frit::codegen::cuda {

/// The installed NVRTC that knows the target, and if possible one whose code the installed driver
/// loads. Refuses if there is none.
const RuntimeCompiler& nvrtc_for(const Target& target);

/// Refuses unless `nvrtc_for` has a compiler whose code the installed driver loads.
void require_nvrtc_for_driver(const Target& target);

}  // namespace frit::codegen::cuda
