#pragma once

#include <vector>

#include "target/target.hpp"

namespace frit::codegen {

/// Compiles C to a shared object with gcc or clang, or finds that in the cache.
std::string build_cpu(const std::string& source, const Target& target, bool fast_math);

/// The compiler and the flags that `build_cpu` uses, without those that name files.
std::vector<std::string> cpu_compiler_command(const Target& target, bool fast_math);

/// Lists the instructions of an ELF file with objdump.
std::string disassemble_cpu(std::string_view binary, const Target& target);

}  // namespace frit::codegen
