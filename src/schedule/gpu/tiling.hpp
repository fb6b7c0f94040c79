#pragma once

#include "ir/kernel.hpp"
#include "target/target.hpp"

namespace frit::schedule::gpu {

/// A contraction as the cost formula sees it, with every symbol at its upper bound.
struct Problem {
  int64_t batch = 1, rows = 1, columns = 1;
  int64_t steps = 1;        ///< panels of depth
  bool fixed_depth = true;  ///< no symbol changes `steps`
  int64_t channels = 1;     ///< the cells of one tap
  bool right_transposed = false;
  int epilogue_operations = 0;  ///< roughly, instructions per result
  int epilogue_bytes = 0;       ///< read and written per result
  int loaded_bytes = 0;         ///< the part of `epilogue_bytes` that is read
  int width = 64;               ///< as in Tiling
  bool promotes = false;        ///< likewise
  int parts = 1;                ///< likewise
  int products = 1;             ///< that share the left operand; `columns` counts those of all
};

/// How warpgroups cover a contraction.
struct Tiling {
  int rows = 64, columns = 64;
  int warpgroups = 1;  ///< that share a tile
  /// Teams of those, which take tiles in turn. One stores its results while the other multiplies.
  int teams = 1;
  int slots = 1;     ///< of the ring: the pairs of tiles that shared memory holds
  int split = 1;     ///< blocks of a cluster that divide one tile's depth
  int sharers = 1;   ///< blocks of a cluster that share the copies of one tile of columns
  int resident = 1;  ///< blocks per multiprocessor
  int width = 64;    ///< the cells of depth in one step
  /// Whether each step sums from zero, and plain additions gather the steps. Tensor cores keep only
  /// about 14 bits of a sum of fp8 products, and round any sum towards zero.
  bool promotes = false;
  int parts = 1;  ///< of each operand, which take a slot each; see split_operand.hpp

  /// The columns of one instruction, which are fewer than the tile's if its sums need room too.
  [[nodiscard]] int product_columns() const {
    return promotes && columns > 128 ? columns / 2 : columns;
  }
  [[nodiscard]] int consumers() const { return warpgroups * teams; }
  [[nodiscard]] int sums_per_thread() const;
  [[nodiscard]] int sum_registers() const;           ///< with those of a step that is promoted
  [[nodiscard]] int spare_registers() const;         ///< left for the epilogue to load ahead
  [[nodiscard]] bool reallocates_registers() const;  ///< see Roles::threads
  /// With a split, each block adds up this many rows of the tile. It receives them from every block
  /// in `partial_size` f32 elements of shared memory.
  [[nodiscard]] int owned_rows() const { return (rows + split - 1) / split; }
  [[nodiscard]] int partial_pitch() const { return columns + 8; }
  [[nodiscard]] int partial_size() const { return split * owned_rows() * partial_pitch(); }
};

/// The tilings that fit the target, fastest first by the cost formula.
std::vector<Tiling> rank_tilings(const Problem& problem, const Target& target);

}  // namespace frit::schedule::gpu
