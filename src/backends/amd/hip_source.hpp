#pragma once

#include "ir/loop.hpp"
#include "target/target.hpp"

/// HIP C++ with no headers and no device libraries, and its compilation to code objects.
namespace frit::codegen::hip {

/// What comes once before the functions of a unit.
std::string prelude(const Target& target);
/// The function must be scalar, with no transcendental function but, if it `approximates`, exp.
std::string print(const ir::Function& function, bool approximates);

/// Compiles a unit with clang, through the cache. It needs no GPU and no ROCm.
std::string compile(const std::string& source, const Target& target);
/// Compiles a user's source: for `hip` with hiprtc and its headers, and for `amd` with clang and
/// only the names of threads, blocks and shared memory.
std::string compile_users(const std::string& source, const Target& target);

/// Defines __global__ and its like.
std::string_view qualifiers();
/// The path of one of LLVM's programs, such as "llvm-objdump", from release 19 or later.
std::string find_llvm_program(const std::string& name);

}  // namespace frit::codegen::hip
