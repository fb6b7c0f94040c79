#pragma once

#include "setup.hpp"

/// What the ground and the sides mean for water, worked out once before the first step.
namespace frit::sim {

/// Sets Setup::fixed and Setup::falls from the block's bed, which is NaN outside the domain.
/// Returns the lowest height of the whole bed.
double lay_bed(Setup& setup, const std::vector<double>& bed, Network& network);

/// The rules for the faces along an axis of `cells` cells; none if it is periodic.
std::optional<FaceRules> face_rules(const Setup& setup, int axis, std::int64_t cells);

}  // namespace frit::sim
