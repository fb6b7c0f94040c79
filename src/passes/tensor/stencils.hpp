#pragma once

#include "passes/tensor/fusion_state.hpp"

/// Stencils: arithmetic on slices, rolls and pads that move by a few places along the last two
/// axes.
namespace frit::passes {

/// Element c of a view is element c + offset of its source, wherever the view is valid.
struct Shift {
  ir::Offset offset{};
  std::array<bool, 2> wraps{};
};
std::optional<Shift> shift_of(const ir::Node& node);

/// The nodes that one kernel computes. A member that is no result may be in other kernels too.
struct Stencil {
  ir::Values members;  ///< inputs before users
  ir::Values leaves;   ///< the other nodes that members read
  ir::Values results;  ///< members of one shape, and reductions over the plane of that shape
};

/// A graph divided into its stencils and the nodes that fusion lowers one by one.
struct StencilPartition {
  ir::Values order;  ///< inputs before users, without the nodes that stencils keep to themselves
  std::unordered_map<const ir::Node*, std::shared_ptr<const Stencil>> stencils;  ///< by result

  /// What must be lowered before a node. A stencil's leaves count for its first result alone.
  [[nodiscard]] const ir::Values& inputs_of(const ir::Value& node) const;
};
StencilPartition find_stencils(const ir::Values& outputs);

/// Adds the kernel for a stencil whose leaves have been lowered.
void lower_stencil(FusionState& state, const Stencil& stencil);

}  // namespace frit::passes
