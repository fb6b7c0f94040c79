#pragma once

#include "passes/loop/passes.hpp"
#include "target/target.hpp"

namespace frit::codegen {

/// The passes that a function needs before `print_cpu`.
passes::LoopPasses cpu_legalization(const Target& target);

/// A unit of header-free C with the vector extensions of gcc and clang.
std::string print_cpu(const std::vector<const ir::Function*>& functions, const Target& target,
                      bool fast_math);

}  // namespace frit::codegen
