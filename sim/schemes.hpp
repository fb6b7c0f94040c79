#pragma once

#include <functional>

#include "law.hpp"

namespace frit::sim {

/// What one stage of a step works with.
struct Stage {
  const Problem& problem;
  Law law;
  std::array<double, 2> spacing;  ///< the width of a cell along each axis
  Tensor dt;
  int first_axis;  ///< the axis that a split scheme sweeps first in this step
  Fields cells;    ///< the conserved fields, with ghost cells all round
  /// The field that never changes: an uneven bed, or the sign of a gas's gravity, which a wall
  /// mirrors.
  std::optional<Tensor> fixed;

  /// The time step over the width of a cell.
  [[nodiscard]] Tensor ratio(int axis) const { return dt * (1 / spacing.at(axis)); }
};

/// The properties of a numerical scheme, and the function that computes one of its stages.
struct Method {
  std::string_view name;
  int ghosts = 1;
  int stages = 1;  ///< with two, the step is the mean of its start and of two stages in a row
  double courant = 0;
  double highest_courant = 0;
  bool solves_euler = false;
  bool alternates = false;  ///< whether the order of the x and y sweeps alternates
  /// Computes a stage, and gives the new fields without ghost cells.
  Fields (*advance)(const Stage& stage) = nullptr;
};

const Method& method_of(Scheme scheme);

Fields kurganov_petrova(const Stage& stage);

}  // namespace frit::sim
