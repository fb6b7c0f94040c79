#pragma once

#include <functional>

#include "law.hpp"

namespace frit::sim {

/// What the sides mean for water, by face along one axis.
struct FaceRules {
  Tensor least, most;  ///< the bounds of the discharge
  Tensor inward;       ///< at an open side the sign of a discharge that enters, and elsewhere 0
};

/// The planes of a bed in Stage::fixed. Its height is the sum of the first two, so that a gentle
/// slope on high ground keeps its digits. The third is there if some cells are outside the domain,
/// and is 0 in those and 1 in the others.
constexpr std::size_t coarse_bed = 0, fine_bed = 1, in_domain = 2;

/// What one stage of a step works with.
struct Stage {
  const Problem& problem;
  Law law;
  std::array<double, 2> spacing;  ///< the width of a cell along each axis
  Tensor dt;
  int first_axis;  ///< the axis that a split scheme sweeps first in this step
  Fields cells;    ///< the conserved fields, with ghost cells all round
  /// The fields that never change: an uneven bed, or the sign of a gas's gravity, which a wall
  /// mirrors.
  Fields fixed;
  std::array<std::optional<FaceRules>, 2> faces;  ///< for the faces between `cells`

  /// The time step over the width of a cell.
  [[nodiscard]] Tensor ratio(int axis) const { return dt * (1 / spacing.at(axis)); }

  /// A discharge through the middle faces along an axis, as the sides allow it.
  [[nodiscard]] Tensor bounded(const Tensor& discharge, int axis) const {
    const std::optional<FaceRules>& rules = faces.at(axis);
    if (!rules) return discharge;
    const std::int64_t outer = (rules->least.size() - discharge.shape()[axis]) / 2;
    return clip(discharge, trim(rules->least, axis, outer), trim(rules->most, axis, outer));
  }
};

/// What a stage does to the cells within the ghost cells.
struct Update {
  Fields cells;
  std::array<Tensor, 2> discharges;  ///< the flux of mass through their faces along each axis
  std::optional<Tensor> rain;        ///< the depth that fell on them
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
  Update (*advance)(const Stage& stage) = nullptr;
};

const Method& method_of(Scheme scheme);

Update kurganov_petrova(const Stage& stage);

}  // namespace frit::sim
