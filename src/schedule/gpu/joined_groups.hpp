#pragma once

#include "schedule/gpu/block.hpp"

/// Narrow groups of a convolution leave the tiles of tensor cores mostly empty. So neighbours
/// become one wide group, with zeros for the weights between them. A zero makes a NaN of an
/// infinity or a NaN in another group, and changes nothing else. A sum that is NaN is therefore
/// taken again.
namespace frit::schedule::gpu {

/// Joins the groups of a contraction whose axes are sorted, and returns how many make one. If that
/// is 1, the kernel is as it was.
int join_groups(ir::Kernel& kernel, const ir::Buffers& buffers);

/// The sums of a flattened kernel at `point`, with those that are NaN taken over their own group.
ir::Expr sums_of_own_groups(Block& block, const ir::Kernel& kernel, int groups, const Point& point,
                            const ir::Expr& sums);

}  // namespace frit::schedule::gpu
