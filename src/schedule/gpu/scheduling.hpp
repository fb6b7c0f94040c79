#pragma once

#include "passes/passes.hpp"
#include "schedule/common/selector.hpp"
#include "target/target.hpp"

/// The passes that put kernels in the forms that the GPU skeletons take. gpu.cpp orders them.
namespace frit::schedule::gpu {

/// Whether one of the attention skeletons should run an attention kernel.
bool takes_attention(const ir::Kernel& kernel, const Target& target);

/// Leaves a contraction an 8-bit operand type only if both operands still have one. Where the
/// target has no matrices of 8-bit floats those become f16, which holds them exactly.
void settle_operand_types(ir::Program& program, const Target& target);

/// Leaves to a map an epilogue that stores many outputs across its columns, as an optimiser's step
/// on a convolution's weights does.
void detach_updates(ir::Program& program);

/// Makes of a convolution with very few filters a product over the channels alone, with a column
/// for each filter and tap, and a sum of shifted columns. That reads the input once.
void unfold_narrow_convolutions(ir::Program& program);

/// Gives one launch to small maps that fill parts of one buffer, as those of a concatenation do.
void join_small_maps(ir::Program& program);

/// Into how many parts to cut the depth of a contraction, so that it fills the GPU.
int64_t depth_parts(const ir::Kernel& kernel, const ir::Buffers& buffers, const Target& target);

/// Chooses the skeleton and tiling of each contraction, and puts before it the maps that copy its
/// operands to the form that the skeleton needs.
void schedule_contractions(ir::Program& program, const Target& target, Selector& selector);

/// Chooses the skeleton of each attention kernel, with such maps for its queries, keys and values.
/// Where the queries are too few to fill the GPU, it splits the keys.
void schedule_attention(ir::Program& program, const Target& target);

/// One kernel for two products with the same left operand, as in a gated layer. The second takes
/// the results of the first from registers. Nothing if it reads them at other places.
std::optional<ir::Kernel> paired(ir::Kernel first, const ir::Kernel& second);
/// Pairs such products with a vector where they follow each other.
void pair_vector_products(ir::Program& program);

/// Spreads the updates of each long scatter over the GPU, with the results of making them in order.
void schedule_scatters(ir::Program& program, const Target& target);

/// Replaces a sort whose rows may outgrow a block by a sort of tiles, merges, and a map.
void split_sorts(ir::Program& program, const Target& target);

/// Chooses the tiles of each stencil, or replaces it by maps if shared memory is too small for it.
void schedule_stencils(ir::Program& program, const Target& target, Selector& selector);

}  // namespace frit::schedule::gpu
