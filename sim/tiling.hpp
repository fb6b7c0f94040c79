#pragma once

#include "setup.hpp"

namespace frit::sim {

/// The tiles of a block, and which of them water can reach. The last tile along an axis overlaps
/// the one before it, so that all have one size.
class Tiling {
 public:
  /// Numbers of tiles, in rising order.
  using Tiles = std::vector<std::int64_t>;

  /// Whether a block has enough tiles for some to be worth passing over.
  static bool suits(const Setup& setup);

  Tiling(const Setup& setup, const Network& network);

  const std::array<std::int64_t, 2> extent;  ///< of a tile

  [[nodiscard]] std::int64_t size() const { return counts_[y_axis] * counts_[x_axis]; }
  /// Those with a cell in the domain.
  [[nodiscard]] const Tiles& domain() const { return domain_; }
  /// As Region takes them.
  [[nodiscard]] Tensor corners(const Tiles& tiles) const;
  /// Whether a tile of these reads ghost cells of the block.
  [[nodiscard]] bool read_ghosts(const Tiles& tiles) const;

  /// Tensor code for the box around the true cells in each of a stack of tiles, as [count, 4].
  [[nodiscard]] Tensor boxes(const Tensor& cells) const;
  /// The rectangles of the block that `boxes` found in these tiles.
  [[nodiscard]] std::vector<Block> rectangles(const Tiles& tiles, const Tensor& boxes) const;
  /// The tiles in the domain within `reach` cells of these rectangles, or of a place where water
  /// may come into the block.
  [[nodiscard]] Tiles near(const std::vector<Block>& wet, std::int64_t reach) const;

 private:
  [[nodiscard]] Block tile(std::int64_t number) const;
  void find_gates(const Network& network, int axis, int end);

  const Setup& setup_;
  std::array<std::int64_t, 2> counts_{};
  Tiles domain_;
  std::vector<Block> gates_;  ///< the cells beside inflows, other blocks and periodic sides
};

}  // namespace frit::sim
