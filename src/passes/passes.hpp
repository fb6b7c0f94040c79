#pragma once

#include "ir/kernel.hpp"
#include "ir/layout.hpp"

namespace frit::passes {

// On the Tensor level.

/// Merges equal nodes, turns uniform constants into literals, computes the reductions of
/// constants, and recognises a sum of products as a contraction.
ir::Graph simplify(const ir::Graph& graph);

// From the Tensor level to the Kernel level.

/// Groups the nodes into kernels.
ir::Program fuse(const ir::Graph& graph, std::optional<DType> precision,
                 const ir::Layouts& layouts);

// On the Kernel level.

/// Lets scatters and users' kernels change a buffer where it is, if nothing needs the old contents,
/// and keeps an output that shares memory with an input from overwriting what is still to be read.
void update_in_place(ir::Program& program, const ir::Layouts& layouts);

/// Marks the inputs and outputs that are images.
void mark_images(ir::Program& program, const ir::Layouts& layouts);

/// Makes one map of those that do not wait for each other, and are tiny or read the same elements.
void merge_maps(ir::Program& program);

/// Moves a constant factor per output channel, as batch norm leaves, into the weights.
void fold_scales(ir::Program& program);

/// Orders each kernel's axes and gives every temporary the layout in which it is written.
void choose_layouts(ir::Program& program);

/// Has the parts of a concatenation written side by side in one buffer, which its users then read.
void join_in_place(ir::Program& program);

/// Makes one contraction of those that share their left operand and have constant right ones. Its
/// stores are valid for ranges of the column axis that start at multiples of `multiple`.
void merge_siblings(ir::Program& program, int64_t multiple);

struct SplitLimits {
  int64_t parallelism, shortest, longest;
  int64_t finest = shortest;  ///< the least length of a part
};
/// Splits a reduction in two kernels where it is longer than `longest`, or longer than `shortest`
/// with fewer than `parallelism` results.
void split_long_reductions(ir::Program& program, const SplitLimits& limits);

/// Where a kernel walks a few long rows several times, as a softmax does, makes each walk a kernel
/// of its own, which can be split.
void separate_passes(ir::Program& program, int64_t most_rows, int64_t shortest);

/// Splits each contraction for which `parts` gives more than 1 into about that many over parts of
/// its depth, and a reduction that adds their results and does its stores.
void split_contractions(ir::Program& program,
                        const std::function<int64_t(const ir::Kernel&)>& parts);

/// Appends to `kernels` a contraction, a softmax and a contraction that do what `attention` does.
void expand_attention(ir::Program& program, std::vector<ir::Kernel>& kernels,
                      const ir::Kernel& attention);

/// Where a kernel has more than `most` buffers, copies the smallest that it reads into one buffer
/// per type, and lets it read them there.
void pool_operands(ir::Program& program, int most);

/// Drops the stores that nothing reads, and the kernels that are left without any.
void remove_dead_code(ir::Program& program);

}  // namespace frit::passes
