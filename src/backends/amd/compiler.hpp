#pragma once

#include "target/target.hpp"

namespace frit::codegen::hip {

/// Compiles generated HIP C++ to a code object with clang, through the cache. It needs no GPU and
/// no ROCm.
std::string compile(const std::string& source, const Target& target);
/// Compiles a user's source with clang, which gives it only the names of threads, blocks and shared
/// memory.
std::string compile_users(const std::string& source, const Target& target);

/// The path of one of LLVM's programs, such as "llvm-objdump", from release 19 or later.
std::string find_llvm_program(const std::string& name);

}  // namespace frit::codegen::hip
