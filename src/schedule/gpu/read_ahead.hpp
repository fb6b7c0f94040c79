#pragma once

#include "schedule/gpu/block.hpp"

namespace frit::schedule::gpu {

/// Copies what a thread will load in its next trips through a loop to a ring in shared memory,
/// with cp.async. Loads into registers would not stay that early: the compiler moves them to their
/// uses, or takes so many registers that too few warps run.
class ReadAhead {
 public:
  /// `loads` depend on `trip`, which counts from 0 to below `trips`. The ring has as many of
  /// `stages` as fit in `bytes`. With fewer than two, and for loads that cp.async cannot make,
  /// nothing is copied.
  ReadAhead(Block& block, const ir::Buffers& buffers, const ir::Exprs& loads, ir::Expr trip,
            ir::Expr trips, int stages, int64_t bytes);

  /// Starts the first copies, and awaits earlier launches as late as it can.
  void start();
  /// Called in each trip by whole warps. Gives what to read in place of each load.
  ir::Bindings advance(const ir::Expr& trip);
  /// Called by the whole block. Afterwards the ring's memory is free.
  void finish();

 private:
  /// What one instruction copies: a load of each thread, or up to four that a quad shares, of which
  /// each of its threads copies one.
  struct Stream {
    ir::Exprs loads;
    bool is_shared = false;
    int memory = 0;
  };

  void add(const ir::Expr& load);
  [[nodiscard]] ir::Expr place(const Stream& stream, const ir::Expr& trip,
                               const ir::Expr& thread) const;
  void copy(const Stream& stream, const ir::Expr& trip);

  Block& block_;
  const ir::Buffers& buffers_;
  ir::Expr trip_, trips_;
  int stages_;
  int slots_ = 1;  ///< of the ring, which needs no more than there are trips
  std::vector<Stream> streams_;
};

}  // namespace frit::schedule::gpu
