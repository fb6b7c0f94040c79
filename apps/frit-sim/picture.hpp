#pragma once

#include <filesystem>

#include "grid.hpp"

namespace frit::sim {

/// A PNG picture of a field with north at the top, coloured from its least to its largest value.
void write_picture(const std::filesystem::path& path, const Grid& grid, const Plane& field);

/// Draws depths of water over shaded terrain, with a key to the colours and a bar for the scale.
class FloodPicture {
 public:
  /// `ground` is as Output::create takes it. Water shows where it is deeper than `flood_depth`.
  FloodPicture(const Grid& grid, const Planes& ground, double flood_depth);

  void write(const std::filesystem::path& path, const Plane& depth, const std::string& title) const;

 private:
  /// The largest value, or else the mean, of each square of cells that makes a dot.
  [[nodiscard]] std::vector<float> by_dot(const Plane& plane, bool largest) const;

  Grid grid_;
  double flood_depth_;
  std::int64_t cells_per_dot_;
  std::array<std::int64_t, 2> dots_{};
  std::vector<float> light_;  ///< on each dot, from 0 to 1; NaN outside the domain
};

}  // namespace frit::sim
