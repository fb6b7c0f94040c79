#pragma once

#include "ir/loop.hpp"
#include "passes/passes.hpp"
#include "schedule/common/selector.hpp"
#include "target/target.hpp"

/// Kernels for CPUs.
namespace frit::schedule::cpu {

/// Backend::schedule for any CPU. The passes refer to `target` and to the options' selector.
passes::Pipeline schedule(const Target& target, const Options& options);

/// Runs the skeleton of a scheduled kernel. Each block of the function's grid is one task.
ir::Function lower(const ir::LocalKernel& kernel, const Target& target);

}  // namespace frit::schedule::cpu
