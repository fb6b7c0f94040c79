#pragma once

#include "schedule/gpu/operand_stage.hpp"
#include "schedule/gpu/skeletons.hpp"

namespace frit::schedule::gpu {

/// How a block of ordinary threads, or of subgroups with matrix instructions, covers a contraction.
struct ThreadTiling {
  int rows, columns, depth;
  int threads;
  int patch_rows, patch_columns;  ///< the results of one thread, or of one subgroup
  double speed;                   ///< relative to a multiprocessor's peak in plain arithmetic
  int sides = 2;                  ///< tiles of each operand in shared memory
};

/// The tiling of a prepared contraction: the fastest by a cost formula, or config["variant"] places
/// behind that.
ThreadTiling choose_thread_tiling(const ir::Kernel& kernel, Engine engine, const Target& target);

/// The shared memory of a tiling's left and right operand.
std::array<OperandStage::Shape, 2> stage_shapes(const ThreadTiling& tiling, Engine engine,
                                                DType dtype);

}  // namespace frit::schedule::gpu
