#pragma once

#include "ir/kernel.hpp"
#include "ir/loop.hpp"
#include "target/target.hpp"

/// Kernels for GPUs.
namespace frit::schedule::gpu {

/// Backend::schedule for any GPU.
void schedule(ir::Program& program, const Target& target);

/// Whether an attention kernel can stay whole. One that cannot must be expanded before `prepare`.
bool takes_attention(const ir::Kernel& kernel, const Target& target);

/// Into how many parts to split the depth of a contraction, before `prepare`, so that it fills the
/// GPU.
int64_t depth_parts(const ir::Kernel& kernel, const Target& target);

/// Chooses each kernel's skeleton and tiles, and adds the kernels that put operands in the form
/// that the skeleton needs.
void prepare(ir::Program& program, const Target& target);

/// Puts the operands of contractions in images if the target prefers that, and sees to it that
/// every image is written in whole pixels. No kernel may change afterwards.
void place_images(ir::Program& program, const Target& target);

/// Runs the skeleton of a prepared kernel.
ir::Function lower(const ir::LocalKernel& local, const Target& target);

}  // namespace frit::schedule::gpu
