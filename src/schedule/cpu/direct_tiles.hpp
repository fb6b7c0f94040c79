#pragma once

#include "ir/kernel.hpp"

namespace frit::schedule::cpu {

/// Winograd's transforms mix all the inputs of a tile into all its outputs. So a NaN, or the
/// rounding error of a huge input, would reach outputs whose windows do not hold it. This finds
/// such tiles, and computes them as plain sums.
struct DirectTiles {
  int m = 2;        ///< the side of an output tile
  ir::Exprs tiles;  ///< the axes, or constants, that number a tile
  ir::Exprs slot;   ///< the indices of a tile's element in a buffer of `ranges`, before the last
  ir::Expr channel, column;
  int spare_axis = 0;  ///< the first of two ids that none of these has
  /// An input of the tile, by its row and column in [0, m + 2).
  std::function<ir::Expr(const ir::Expr&, const ir::Expr&)> input;
  /// Whether the tile's output at this row and column is a part of the result.
  std::function<ir::Expr(int, int)> is_output;

  /// The rows that `peaks` takes in a tile's buffer.
  static constexpr int peak_rows(int m) { return 1 + m * m / 4; }
  /// For each channel, the largest magnitude of the tile. Then, for each 2x2 block of outputs, the
  /// largest among the four inputs that all their windows hold.
  [[nodiscard]] ir::Exprs peaks() const;
  /// The kernel that stores in `ranges` the largest of each peak over the channels, weighed by
  /// `influence`. It reads the peaks from the rows of `inputs` that follow the tile's points.
  [[nodiscard]] ir::Kernel measure(int inputs, const ir::Expr& influence, int ranges) const;
  /// Whether a tile needs plain sums.
  [[nodiscard]] ir::Expr is_wide(int ranges, DType dtype) const;
  /// The kernel that stores the outputs of each such tile in its first rows of `sums`. `taps` are
  /// the three weights in the row `tap_row` of the window, packed in panels of `width` columns.
  [[nodiscard]] ir::Kernel plain_sums(const ir::Expr& tap_row, const ir::Exprs& taps, int64_t width,
                                      int ranges, int sums) const;
};

/// Appends the constant maps that add up the magnitudes of `taps` over all columns, and gives the
/// total for `channel`.
ir::Expr influence_of(ir::Program& program, std::vector<ir::Kernel>& kernels, const ir::Exprs& taps,
                      const ir::Expr& channel, const ir::Expr& column);

}  // namespace frit::schedule::cpu
