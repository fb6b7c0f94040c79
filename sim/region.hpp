#pragma once

#include "network.hpp"

namespace frit::sim {

/// The cells of a block on which a stage is computed: a rectangle, or a stack of rectangles of one
/// size whose places are data.
class Region {
 public:
  Region(const Block& rectangle) : shape_(rectangle) {}
  /// `corners` is [count, 2], with the y and x of each rectangle's first cell.
  Region(const Tensor& corners, const std::array<std::int64_t, 2>& extent)
      : shape_{{}, extent}, corners_(corners) {}

  /// Its part of a plane that has `margin` cells around the block, with `ghosts` of them around it.
  [[nodiscard]] Tensor of(const Tensor& plane, int margin = 0, int ghosts = 0) const;
  [[nodiscard]] Fields of(const Fields& planes, int margin = 0, int ghosts = 0) const;
  /// Its part of a vector that runs along `axis`, with `more` values after it, shaped as a plane
  /// that is one cell thick. The block begins at `start`.
  [[nodiscard]] Tensor along(int axis, const Tensor& values, std::int64_t start,
                             std::int64_t more) const;

  // For a stack:
  /// The y and the x of its cells in a plane, as `of` takes them.
  [[nodiscard]] Fields cells_in(const Shape& plane, int margin, int ghosts) const;
  /// Along an axis of the block that has `length` cells, the places of a box of cells at the corner
  /// of each rectangle, as [count, y, x].
  [[nodiscard]] Tensor places(int axis, std::int64_t length,
                              const std::array<std::int64_t, 2>& box) const;

 private:
  Block shape_;
  std::optional<Tensor> corners_;
};

}  // namespace frit::sim
