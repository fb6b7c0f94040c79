#pragma once

#include "ir/kernel.hpp"
#include "target/target.hpp"

namespace frit::schedule::gpu {

/// The most elements per result of a kernel with a GroupWindowSchedule.
constexpr int largest_group_window = 72;

/// How a block's threads cover a reduce kernel. A team of threads shares the inner axes of one row.
struct ReduceShape {
  ir::Kernel kernel;         ///< flattened, with the axes in the order in which they are walked
  bool across_rows = false;  ///< vectors and adjacent threads lie along an outer axis
  int lanes = 1;             ///< of a vector
  int team = 1;              ///< the threads of one team
  int teams = 1;             ///< the teams of one block
  /// Rows per thread, along the last outer axis but one. Their windows overlap.
  int neighbours = 1;
  int parts = 1;                 ///< blocks of a cluster that share the same rows
  bool unrolled = false;         ///< a thread's part of a row stays in registers between walks
  bool fills_gpu = false;        ///< there are enough threads to hide the latency of loads
  bool streams_weights = false;  ///< whether it takes as long as its weights take to arrive
  bool is_heavy = false;         ///< its arithmetic outweighs its loads, so its loops stay rolled
};

ReduceShape choose_reduce_shape(const ir::Kernel& kernel, const ir::Buffers& buffers,
                                const Target& target);

}  // namespace frit::schedule::gpu
