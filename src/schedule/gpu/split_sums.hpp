#pragma once

#include "schedule/gpu/fragments.hpp"
#include "schedule/gpu/tiling.hpp"

namespace frit::schedule::gpu {

/// Adds up the partial sums of a cluster's blocks. Each block owns some rows of the tile, receives
/// them from every block in its shared memory and adds them in a fixed order, so that every run
/// gives the same bits.
class SplitSums {
 public:
  /// `rank` is this block's place in the cluster; the tile starts at `row` and `column`.
  SplitSums(Block& block, const Epilogue& epilogue, const Tiling& tiling, ir::Expr rank,
            ir::Expr row, ir::Expr column);

  void preload(Loads which) const;
  /// The rows of `fragments` count from the tile's first.
  void store(const Fragments& fragments) const;

 private:
  void send(const Fragments& fragments) const;
  /// This thread's `index`-th vector, counted from the block's first row and column.
  [[nodiscard]] Epilogue::Place local_place(int index) const;
  [[nodiscard]] Epilogue::Place place_of(int index) const;

  Block& block_;
  const Epilogue& epilogue_;
  Tiling tiling_;
  ir::Expr rank_, row_, column_;
  int threads_, vectors_;
  int memory_;
};

}  // namespace frit::schedule::gpu
