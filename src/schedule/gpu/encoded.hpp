#pragma once

#include "ir/loop.hpp"
#include "schedule/common/selector.hpp"
#include "target/target.hpp"

/// Products with encoded weights on a GPU; see common/encoded_operand.hpp.
namespace frit::schedule::gpu {

/// The columns of a panel: four for each quad of a warp.
constexpr int encoded_panel = 32;

/// A product of a few rows that decodes its weights in registers. The kernel's outer axes are its
/// batch axes, then `row_axes` and then `column_axes`.
struct EncodedSchedule {
  int code_bits = 0;  ///< as in PackedProduct
  int row_axes = 0, column_axes = 1;
  bool uses_matrices = false;  ///< whether tensor cores multiply, or else threads
  int rows = 1;                ///< of a block
  int panels = 1;              ///< of a block
  int warps = 1;               ///< of a block, which share the depth
  int runs = 1;                ///< of codes, that a warp loads at once
  int stages = 0;              ///< of a ReadAhead for the weights
  bool stages_rows = false;    ///< whether the rows pass through that too
  /// For a single row: each of the tensor cores' eight rows takes one group of it, so that a thread
  /// scales two sums in a step of eight groups, and not two for each.
  bool spreads_groups = false;

  friend bool operator==(const EncodedSchedule&, const EncodedSchedule&) = default;
  [[nodiscard]] std::string describe() const;
};

/// Packs encoded weights. A product of a few rows gets an EncodedSchedule. For one of many, a map
/// decodes the weights into a temporary in each run, and the other passes find a plain product.
void schedule_encoded_contractions(ir::Program& program, const Target& target, Selector& selector);

ir::Function lower_encoded_contraction(const ir::LocalKernel& local, const Target& target);

}  // namespace frit::schedule::gpu
