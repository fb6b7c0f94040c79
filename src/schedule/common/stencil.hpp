#pragma once

#include "schedule/common/access.hpp"

/// What the stencil skeletons share. Both cut the plane into tiles and march down a tile's rows.
/// In each step a stage computes the lowest row that its readers need, so no row is computed twice.
namespace frit::schedule {

/// A stencil's stages, and after them one without a halo for its stores and reductions.
struct StencilSteps {
  explicit StencilSteps(const ir::Kernel& kernel);

  /// How many steps before `reader` needs it the tapped row was computed.
  [[nodiscard]] int64_t age(int reader, const ir::Tap& tap) const;
  [[nodiscard]] int last() const { return count(stages) - 1; }
  [[nodiscard]] ir::Expr extent(int stage, int d) const;

  std::vector<ir::Stage> stages;
  std::vector<std::vector<ir::Tap>> taps;  ///< for each stage, the taps that it reads
  std::vector<ir::Store> stores;           ///< the stores that run at every point
  std::vector<ir::Store> tile_stores;      ///< one per reduction, at the first point of a tile
  ir::Offset halo{};                       ///< the largest halo of any stage
};

struct StencilSchedule {
  ir::Offset tile{};  ///< the rows and columns that one task or block computes
  int threads = 1;    ///< of a GPU's block: one for each column of a tile and of its halo

  friend bool operator==(const StencilSchedule&, const StencilSchedule&) = default;
  [[nodiscard]] std::string describe() const;
};

/// Appends `kernel` with this schedule, and a kernel that combines its tiles' reductions.
void tile_stencil(ir::Program& program, std::vector<ir::Kernel>& kernels, ir::Kernel kernel,
                  const StencilSchedule& schedule);
/// Appends maps and a reduction that compute the stencil `kernel`, with each stage in a buffer.
void expand_stencil(ir::Program& program, std::vector<ir::Kernel>& kernels,
                    const ir::Kernel& kernel);

/// One tile of a scheduled stencil.
struct StencilTile {
  static ir::Expr count_of(const ir::Kernel& kernel, const StencilSteps& steps);
  /// The tile `number`, counted in row-major order. This also emits what is the same throughout the
  /// plane, such as a time step.
  StencilTile(Builder& builder, const Access& access, const ir::Kernel& kernel,
              const StencilSteps& steps, const ir::Expr& number);

  /// `base` at these coordinates of a stage.
  [[nodiscard]] Point at(const ir::Stage& stage, const ir::Expr& row, const ir::Expr& column,
                         int lanes = 1) const;

  ir::Offset size{};
  std::array<ir::Expr, 2> origin;
  Point base;
};

/// A fetching stage away from the edges of its plane, where pads and joins need no tests.
struct Interior {
  explicit Interior(const ir::Stage& whole);

  /// Whether a coordinate of the whole stage is inside.
  [[nodiscard]] ir::Expr contains(int d, const ir::Expr& coordinate) const;

  ir::Offset margin{};
  ir::Stage stage;  ///< its coordinates start at the margin
};

}  // namespace frit::schedule
