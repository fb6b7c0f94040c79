#pragma once

#include "ir/loop.hpp"
#include "passes/passes.hpp"
#include "schedule/common/selector.hpp"
#include "target/target.hpp"

/// Kernels for GPUs.
namespace frit::schedule::gpu {

/// Backend::schedule for any GPU. The passes refer to `target` and to the options' selector.
passes::Pipeline schedule(const Target& target, const Options& options);

/// Puts the operands of contractions in images if the target prefers that, and sees to it that
/// every image is written in whole pixels. No kernel may change afterwards.
void place_images(ir::Program& program, const Target& target);

/// Runs the skeleton of a scheduled kernel.
ir::Function lower(const ir::LocalKernel& local, const Target& target);

}  // namespace frit::schedule::gpu
