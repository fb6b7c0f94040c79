#pragma once

#include "ir/kernel.hpp"
#include "ir/loop.hpp"
#include "target/target.hpp"

namespace frit::schedule::cpu {

/// Rewrites a program into the forms that the CPU skeletons take.
void prepare(ir::Program& program, const Target& target);

/// One task of the function is one block of its grid.
ir::Function lower(const ir::LocalKernel& kernel, const Target& target);

}  // namespace frit::schedule::cpu
