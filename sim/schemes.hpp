#pragma once

#include <cmath>
#include <functional>

#include "law.hpp"

namespace frit::sim {

/// What the two sides at the ends of an axis mean for water. Each tensor is one number, or has all
/// the faces along that axis: work on a narrower one would cut a stage's kernel in two.
struct FaceRules {
  Tensor inward;  ///< by face: at a side the sign of a discharge that enters, and elsewhere 0
  /// The bounds of the discharge through each side.
  std::array<Tensor, 2> least, most;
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
  // For the cells within the ghost cells:
  std::optional<Tensor> roughness;  ///< the square of Manning's n, if a map gives it
  std::optional<Tensor> supply;     ///< the depth that rain and sources add in a step

  /// The time step over the width of a cell.
  [[nodiscard]] Tensor ratio(int axis) const { return dt * (1 / spacing.at(axis)); }

  /// A discharge through the middle faces along an axis, as the sides allow it.
  [[nodiscard]] Tensor bounded(const Tensor& discharge, int axis) const {
    const std::optional<FaceRules>& rules = faces.at(axis);
    if (!rules) return discharge;
    const auto middle = [&](Tensor rule) {
      for (int along = 0; along < 2 && rule.rank() > 0; ++along)
        rule = trim(rule, along, (length_of(rule, along) - length_of(discharge, along)) / 2);
      return rule;
    };
    const Tensor inward = middle(rules->inward);
    const auto bound = [&](const std::array<Tensor, 2>& sides, double otherwise) {
      return where(inward > 0, middle(sides[0]), where(inward < 0, middle(sides[1]), otherwise));
    };
    return clip(discharge, bound(rules->least, -INFINITY), bound(rules->most, INFINITY));
  }
};

/// What a stage does to the cells within the ghost cells.
struct Update {
  Fields cells;
  std::array<Tensor, 2> discharges;  ///< the flux of mass through their faces along each axis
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
