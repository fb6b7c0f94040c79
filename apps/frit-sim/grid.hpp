#pragma once

#include <functional>

#include "network.hpp"

namespace frit::sim {

/// Where the cells are. Everything is by axis: y, then x.
struct Grid {
  std::array<std::int64_t, 2> cells{};
  std::array<double, 2> size{};
  std::array<double, 2> origin{};  ///< the south-west corner
  std::string system;              ///< of the coordinates, as well-known text, if it is known

  [[nodiscard]] double spacing(int axis) const {
    return size.at(axis) / static_cast<double>(cells.at(axis));
  }
  [[nodiscard]] double centre(int axis, std::int64_t cell) const {
    return origin.at(axis) + (static_cast<double>(cell) + 0.5) * spacing(axis);
  }
  /// Some of its cells as a grid of their own.
  [[nodiscard]] Grid part(const Block& block) const {
    Grid part{block.extent, {}, {}, system};
    for (const int axis : {y_axis, x_axis}) {
      part.size.at(axis) = static_cast<double>(block.extent.at(axis)) * spacing(axis);
      part.origin.at(axis) =
          origin.at(axis) + static_cast<double>(block.first.at(axis)) * spacing(axis);
    }
    return part;
  }
};

/// A field, which gives the values of any rectangle of its cells, row by row from the south. So
/// nobody needs memory for all of it. A cell without data is NaN.
using Plane = std::function<std::vector<double>(const Block&)>;
using Planes = std::map<std::string, Plane>;

Plane by_cell(const std::function<double(std::int64_t y, std::int64_t x)>& value);
Plane uniform(double value);
/// Combines two fields cell by cell.
Plane combined(const Plane& a, const Plane& b, double (*combine)(double, double));

/// A grid in runs of whole rows, from the south, each of about a million cells.
std::vector<Block> bands_of(const std::array<std::int64_t, 2>& cells);
/// The cells that two rectangles share, which may be none.
Block overlap(const Block& a, const Block& b);
/// Copies the cells that `from` and `to` share, from the values of one to those of the other.
void copy_overlap(const double* values, const Block& from, std::vector<double>& into,
                  const Block& to);
/// Reverses an axis of a rectangle's values.
void reverse(std::vector<double>& values, const std::array<std::int64_t, 2>& extent, int axis);
/// A rectangle of a plane of f32 or f64, whose elements are at `data` in the host's memory.
std::vector<double> values_in(const Tensor& plane, const void* data, const Block& block);

}  // namespace frit::sim
