#pragma once

#include "ir/loop.hpp"
#include "target/target.hpp"

namespace frit::codegen {

/// Header-free C with the vector extensions of gcc and clang.
std::string print_cpu(const std::vector<const ir::Function*>& functions, const Target& target,
                      bool fast_math);

/// Compiles that source to a shared object, or finds it in the cache.
std::string build_cpu(const std::string& source, const Target& target, bool fast_math);

/// The compiler and the flags that `build_cpu` uses, without those that name files.
std::vector<std::string> cpu_compiler_command(const Target& target, bool fast_math);

}  // namespace frit::codegen
