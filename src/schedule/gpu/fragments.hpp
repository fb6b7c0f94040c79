#pragma once

#include "schedule/gpu/epilogue.hpp"

namespace frit::schedule::gpu {

constexpr int fragment_rows = 16;

/// A warp's accumulators as tensor cores hold them. Of 16 rows, thread 4g + t has rows g and g + 8;
/// its lanes 4j to 4j + 3 are columns 8j + 2t and the next, first of one row and then of the other.
struct Fragments {
  ir::Exprs sums;        ///< one vector for each 16 rows
  ir::Exprs first_rows;  ///< the first row of each of those vectors
  ir::Expr first_column;
  int runs = 2;      ///< how the right operand's rows were reordered; see SharedTile
  int products = 1;  ///< whose columns follow each other in a vector, all from `first_column` on

  /// The lane that holds a column pair's element `e` in row g + 8 * `half`.
  static int lane(int pair, int half, int e) { return 4 * pair + 2 * half + e; }
};

/// Stores fragments straight from registers, 16 bytes a thread where it can.
class FragmentStore {
 public:
  /// Up to `spare_registers` hold the epilogue's loads ahead of their use.
  FragmentStore(Block& block, const Epilogue& epilogue, Fragments fragments, int spare_registers);

  /// Starts the first loads, which may be long before the sums are ready.
  void preload(Loads which) const;
  /// Brings what the remaining loads will read to L2.
  void prefetch() const;
  /// `finish` may change a vector of results, given which half of the 16 rows it lies in.
  void store(const std::function<ir::Expr(const ir::Expr&, int)>& finish = nullptr) const;

 private:
  struct Piece {
    int fragment, half, group;
  };
  /// How many pieces may have been loaded for once `stored` have given up their registers.
  [[nodiscard]] int loaded_after(int stored) const;
  void preload(int piece, Loads which) const;
  [[nodiscard]] Epilogue::Place place_of(const Piece& piece) const;
  [[nodiscard]] ir::Expr gather(const ir::Expr& sums, const Piece& piece, int product) const;

  Block& block_;
  const Epilogue& epilogue_;
  Fragments fragments_;
  int lanes_;
  int spare_registers_;
  std::vector<Piece> pieces_;
  double piece_registers_ = 1;  ///< that the loads of a piece hold ahead of their use
  /// The groups of columns whose shared loads also start ahead. The others' come from the L1 cache.
  int early_groups_ = 0;
};

}  // namespace frit::schedule::gpu
