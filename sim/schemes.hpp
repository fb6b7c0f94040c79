#pragma once

#include <functional>

#include "law.hpp"

namespace frit::sim {

/// What one stage of a step works with.
struct Stage {
  const Problem& problem;
  Law law;
  std::array<double, 2> spacing;  ///< by axis
  Tensor dt;
  int first_axis;  ///< of a split scheme; it alternates from step to step
  Fields cells;    ///< conserved, with ghost cells all round
  /// What never changes: an uneven bed, or the sign of a gas's gravity, which a wall mirrors.
  std::optional<Tensor> fixed;

  /// The time step over the width of a cell.
  [[nodiscard]] Tensor ratio(int axis) const { return dt * (1 / spacing.at(axis)); }
};

struct Method {
  std::string_view name;
  int ghosts = 1;
  int stages = 1;  ///< with two, the step is the mean of its start and of two stages in a row
  double courant = 0;
  double highest_courant = 0;
  bool solves_euler = false;
  bool alternates = false;  ///< between sweeping along x first and along y first
  Fields (*advance)(const Stage& stage) = nullptr;  ///< gives the cells inside the ghosts
};

const Method& method_of(Scheme scheme);

Fields kurganov_petrova(const Stage& stage);

}  // namespace frit::sim
