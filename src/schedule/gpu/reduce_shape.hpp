#pragma once

#include "ir/kernel.hpp"
#include "target/target.hpp"

namespace frit::schedule::gpu {

/// The most elements per result of a kernel with config["follows_store"], whose threads lie along
/// what it stores and not along what it reads.
constexpr int largest_group_window = 72;

/// How a block's threads cover a reduce kernel. A team of threads shares the inner axes of one row.
struct ReduceShape {
  ir::Kernel kernel;         ///< flattened, with the axes in the order in which they are walked
  bool across_rows = false;  ///< vectors and adjacent threads lie along an outer axis
  int lanes = 1;
  int team = 1;
  int teams = 1;  ///< per block
  int neighbours =
      1;          ///< rows per thread, along the last outer axis but one; their windows overlap
  int parts = 1;  ///< blocks of a cluster that share the same rows
  bool unrolled = false;  ///< a thread's part of a row stays in registers between the passes
  bool fills_gpu = false;
  bool is_heavy = false;  ///< its arithmetic outweighs its loads, so its loops stay rolled
};

ReduceShape choose_reduce_shape(const ir::Kernel& kernel, const ir::Buffers& buffers,
                                const Target& target);

}  // namespace frit::schedule::gpu
