#pragma once

#include "target/target.hpp"

namespace frit::codegen::cuda {

/// Compiles generated CUDA C to a cubin with NVRTC, through the cache. It needs no GPU.
std::string compile(const std::string& source, const Target& target);
/// Compiles a user's source with NVRTC's usual options, and with the toolkit's headers if they are
/// installed.
std::string compile_users(const std::string& source, const Target& target);

/// Names NVRTC's release and options. Refuses if NVRTC is not installed.
std::string compiler_identity(const Target& target);

/// Lists the instructions of a cubin with nvdisasm.
std::string disassemble(std::string_view cubin);

}  // namespace frit::codegen::cuda
