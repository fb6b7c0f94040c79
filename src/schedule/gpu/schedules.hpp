#pragma once

#include "schedule/common/selector.hpp"
#include "schedule/gpu/thread_tiling.hpp"
#include "schedule/gpu/tiling.hpp"

/// The schedules of the GPU skeletons; see ir::Schedule. A stencil's is in common/stencil.hpp.
/// Maps, reductions and ordered kernels have one way to run, which their skeletons work out.
namespace frit::schedule::gpu {

/// A convolution in small groups that the reduce skeleton runs, with its threads along the axis
/// that it stores and not along the one that it reads.
struct GroupWindowSchedule {
  [[nodiscard]] static std::string describe();
};

/// A scatter whose updates give the same result in any order, and so run all at once.
struct AtomicSchedule {
  [[nodiscard]] static std::string describe();
};

/// A scatter whose rows each fit in the shared memory of a block.
struct RowScatterSchedule {
  int threads = 1;
  [[nodiscard]] std::string describe() const;
};

/// A loop that one block runs, or a cluster of them.
struct RecurrenceSchedule {
  int cluster = 1;
  /// Whether the blocks divide a feeder's results among them. Otherwise each computes them all.
  [[nodiscard]] bool divides(const ir::Kernel& feeder) const;
  [[nodiscard]] std::string describe() const;
};

/// A contraction in plain arithmetic, with operands in shared memory.
struct ThreadSchedule {
  ThreadTiling tiling;
  [[nodiscard]] std::string describe() const;
};

/// A contraction with cooperative matrices.
struct SubgroupSchedule {
  ThreadTiling tiling;
  [[nodiscard]] std::string describe() const;
};

/// A contraction in plain arithmetic, with operands in images.
struct TextureSchedule {
  int patches = 1;  ///< of 4x4 results, that one thread computes
  [[nodiscard]] std::string describe() const;
};
std::vector<TextureSchedule> texture_candidates(const ir::Kernel& kernel, const Target& target);

/// A contraction with mma.sync.
struct WarpSchedule {
  int taps = 0;                 ///< how many of the first inner axes move a convolution's window
  int rows = 64, columns = 32;  ///< of a block's tile
  [[nodiscard]] std::string describe() const;
};
/// The largest tile that still gives every multiprocessor one. It is the only candidate.
WarpSchedule warp_schedule(const ir::Kernel& kernel, int taps, const Target& target);

/// A contraction with TMA and wgmma.
struct WarpgroupSchedule {
  int taps = 0;         ///< how many of the first inner axes move a convolution's window
  bool packed = false;  ///< whether the right operand is a copy that `pack` made
  Tiling tiling;
  int groups = 1;  ///< of a convolution, that were joined with zeros between; see joined_groups.hpp
  [[nodiscard]] std::string describe() const;
};
/// Adds a tiling to `schedule`. The kernel may be a pair of products; see `paired`.
ir::Schedule warpgroup_schedule(const ir::Kernel& kernel, WarpgroupSchedule schedule,
                                const ir::Buffers& buffers, const Target& target,
                                Selector& selector);

/// Attention in plain arithmetic, whose tile is fixed.
struct ThreadAttentionSchedule {
  [[nodiscard]] static std::string describe();
};

/// Attention with cooperative matrices.
struct SubgroupAttentionSchedule {
  int rows = 1, keys = 1;  ///< the queries of a block, and the keys of a step
  [[nodiscard]] std::string describe() const;
};
/// Nothing if the target or the kernel does not suit it.
std::optional<SubgroupAttentionSchedule> subgroup_attention_schedule(const ir::Kernel& kernel,
                                                                     const Target& target);

/// Attention for a few queries, with no tiles of keys or values.
struct StreamingAttentionSchedule {
  int threads = 1;
  int team = 1;   ///< the threads that share the features of a key
  int lanes = 1;  ///< the most features in one load
  int keys = 1;   ///< that a team reads in one step
  int rows = 1;   ///< the queries of a block
  [[nodiscard]] std::string describe() const;
};
StreamingAttentionSchedule streaming_attention_schedule(const ir::Kernel& kernel,
                                                        const Target& target);

/// Attention with TMA and wgmma.
struct WarpgroupAttentionSchedule {
  int depth = 0, width = 0;            ///< features of a key and of a value, padded
  int slope_depth = 0;                 ///< the same for a gradient's second product
  int keys = 0;                        ///< per step
  int warpgroups = 1;                  ///< that compute, each for 64 queries
  int resident = 1;                    ///< blocks per multiprocessor
  bool reallocates_registers = false;  ///< see Roles::threads
  int slots = 1, query_slots = 1;      ///< of the rings for keys and values, and for queries
  int64_t walkers = 1;                 ///< blocks, each of which takes tiles of queries in turn
  bool pairs_tiles = false;  ///< whether a turn is two tiles, from opposite ends of a sequence
  [[nodiscard]] std::string describe() const;
};
/// The only candidate for an attention kernel whose operands tensor maps can describe.
WarpgroupAttentionSchedule warpgroup_attention_schedule(const ir::Kernel& kernel,
                                                        const ir::Buffers& buffers,
                                                        const Target& target);

}  // namespace frit::schedule::gpu
