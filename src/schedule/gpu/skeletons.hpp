#pragma once

#include "schedule/gpu/gpu.hpp"

namespace frit::schedule::gpu {

/// The kind of hardware that runs a contraction or attention. Each has its own skeleton.
enum class Engine : std::uint8_t {
  threads,     ///< plain arithmetic, for any GPU and dtype
  warps,       ///< cp.async and mma.sync
  warpgroups,  ///< TMA and wgmma
  subgroups,   ///< cooperative matrices
  textures,    ///< plain arithmetic on operands in images
};

/// The fastest engine that the target has for these operands.
Engine best_engine(DType operand_type, const Target& target);
/// The same for a contraction, which has more ways than attention does to use tensor cores.
Engine contraction_engine(const ir::Kernel& kernel, const ir::Buffers& buffers,
                          const Target& target);

/// Whether the tiles of a contraction would be mostly padding, so that it runs as a reduction.
bool has_thin_sides(const ir::Kernel& kernel);

// The skeletons, each in the file of its name. `lower` picks one by a kernel's pattern and
// schedule.
ir::Function lower_map(const ir::LocalKernel& local, const Target& target);
ir::Function lower_reduce(const ir::LocalKernel& local, const Target& target);
ir::Function lower_ordered(const ir::LocalKernel& local, const Target& target);
ir::Function lower_sort(const ir::LocalKernel& local, const Target& target);
ir::Function lower_fourier(const ir::LocalKernel& local, const Target& target);
ir::Function lower_row_scatter(const ir::LocalKernel& local, const Target& target);
ir::Function lower_recurrence(const ir::LocalKernel& local, const Target& target);
ir::Function lower_stencil(const ir::LocalKernel& local, const Target& target);
ir::Function lower_thread_contraction(const ir::LocalKernel& local, const Target& target);
ir::Function lower_subgroup_contraction(const ir::LocalKernel& local, const Target& target);
ir::Function lower_texture_contraction(const ir::LocalKernel& local, const Target& target);
ir::Function lower_warp_contraction(const ir::LocalKernel& local, const Target& target);
ir::Function lower_warpgroup_contraction(const ir::LocalKernel& local, const Target& target);
ir::Function lower_thread_attention(const ir::LocalKernel& local, const Target& target);
/// The queries of a block of lower_thread_attention, and the keys of a step.
constexpr int thread_attention_tile = 32;
/// The shared memory that lower_thread_attention needs.
int64_t thread_attention_bytes(const ir::Kernel& kernel);
ir::Function lower_subgroup_attention(const ir::LocalKernel& local, const Target& target);
ir::Function lower_streaming_attention(const ir::LocalKernel& local, const Target& target);
ir::Function lower_warpgroup_attention(const ir::LocalKernel& local, const Target& target);
ir::Function lower_warpgroup_attention_gradient(const ir::LocalKernel& local, const Target& target);

}  // namespace frit::schedule::gpu
