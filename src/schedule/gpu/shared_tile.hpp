#pragma once

#include "schedule/gpu/block.hpp"
#include "schedule/gpu/operand.hpp"

/// Hopper's pipeline: the copy engine (TMA) fills tiles in shared memory, and warpgroups multiply
/// them.
namespace frit::schedule::gpu {

constexpr int warpgroup_warps = 4;
constexpr int warpgroup_size = warpgroup_warps * warp_size;
constexpr int warpgroup_rows = 64;
constexpr int swizzle_bytes = 1024;  ///< the period of the swizzle, to which tiles are aligned

/// Slots of shared memory that a producer fills and consumers drain, in turn. Positions count the
/// uses of the ring from 0, without wrapping.
class Ring {
 public:
  Ring(Block& block, int slots, int releases);

  /// Sets up the signals. One thread must call this, before a barrier.
  void initialize() const;
  [[nodiscard]] ir::Expr slot(const ir::Expr& position) const { return position % slots_; }
  [[nodiscard]] int signals() const { return signals_; }

  void wait_until_free(const ir::Expr& position) const;
  void expect(const ir::Expr& position, int64_t bytes) const;
  void wait_until_full(const ir::Expr& position) const;
  /// Frees a slot. Each warp calls this once; it reaches all the `blocks` that share the copies.
  void release(const ir::Expr& position, int blocks = 1) const;

 private:
  Block& block_;
  int slots_, releases_;
  int signals_;  ///< "full" for each slot, then "free"
};

/// `rows` by `depth` cells of an operand, as panels whose rows have `width` cells.
class SharedTile {
 public:
  /// With `runs` above 2, row 8j + 2t + e of every 4 * `runs` is the operand's row runs * t + 2j +
  /// e. As a right operand this leaves `runs` adjacent columns of the product in each thread.
  SharedTile(Block& block, Operand operand, int rows, int depth, int runs = 2, int width = panel);

  struct Source {
    ir::Bindings bindings;  ///< of the batch and tap axes
    ir::Expr row, channel;
  };
  /// Starts the copy to `offset` in `memory` of every block in the mask `receivers`.
  void copy(const Source& source, int memory, const ir::Expr& offset, const Ring& ring,
            const ir::Expr& position, int receivers = 0) const;
  void prefetch_map() const;

  [[nodiscard]] int64_t size() const { return int64_t{panels()} * panel_size(); }
  /// Where the instruction's operand starts, for the `group`-th 64 rows and a depth.
  [[nodiscard]] ir::Expr offset(const ir::Expr& group, int depth) const;
  [[nodiscard]] bool transposed() const { return operand_.transposed; }
  [[nodiscard]] int panel_size() const { return (transposed() ? depth_ : rows_) * width_; }

 private:
  [[nodiscard]] int panels() const;
  [[nodiscard]] ir::Exprs coordinates(const Source& source, int panel_index) const;

  Block& block_;
  Operand operand_;
  int rows_, depth_, runs_, width_;
  int map_;
};

/// Whether SharedTile can reorder the operand's rows.
bool can_make_runs(const Operand& operand, int runs);

/// Divides a block into warpgroups that compute and one thread that copies.
class Roles {
 public:
  /// The threads of a block. If it `reallocates` registers (setmaxnreg), the producer is a whole
  /// warpgroup that gives its own to the consumers; otherwise it is one warp.
  static int threads(int consumers, bool reallocates);
  /// The registers of every thread at first. One instruction must fit in them.
  static int launch_registers(int consumers, bool reallocates, int resident_blocks);
  /// The registers that each consumer thread may use.
  static int registers(int consumers, bool reallocates, int resident_blocks);

  Roles(Block& block, int consumers, bool reallocates, int resident_blocks);
  void as_producer(const std::function<void()>& body) const;
  void run(const std::function<void()>& producer, const std::function<void()>& consumer) const;
  /// The index of a consumer's warp.
  [[nodiscard]] const ir::Expr& warp() const { return warp_; }

 private:
  Block& block_;
  int consumers_;
  bool reallocates_;
  ir::Expr warp_;
};

}  // namespace frit::schedule::gpu
