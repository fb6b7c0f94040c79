#pragma once

#include "schedule/gpu/shared_operand.hpp"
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

/// The tilings of a contraction that fit the target, fastest first by a cost formula. The engine is
/// `threads` or `subgroups`.
std::vector<ThreadTiling> rank_thread_tilings(const ir::Kernel& kernel, Engine engine,
                                              const Target& target);

/// The cooperative matrices that a subgroup stores at a time. Two fill whole sectors of memory, and
/// halve the barriers.
inline int matrices_together(const Target& target) {
  constexpr int64_t roomy = 32 << 10;
  return target.shared_bytes >= roomy ? 2 : 1;
}

/// Whether a thread's patch of results takes too many registers for Target::spares_registers.
inline bool has_large_patch(const ThreadTiling& tiling) { return tiling.patch_rows > 4; }

/// The shared memory of a tiling's left and right operand.
std::array<SharedOperand::Shape, 2> operand_shapes(const ThreadTiling& tiling, Engine engine,
                                                   DType dtype);

}  // namespace frit::schedule::gpu
