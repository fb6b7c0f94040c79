#pragma once

#include "setup.hpp"

/// What the ground and the sides mean for water, worked out once before the first step.
namespace frit::sim {

/// Sets Setup::fixed, Setup::inside and Setup::lowest_bed from the block's bed, which is NaN
/// outside the domain.
void lay_bed(Setup& setup, const std::vector<double>& bed, Network& network);

/// Sets Setup::roughness and Setup::soil from the maps among `initial`. Returns the roughness.
std::vector<double> lay_ground(Setup& setup, const NamedTensors& initial);

/// Sets Setup::stretches, but for their series, and Setup::rims.
void lay_sides(Setup& setup, const std::vector<double>& bed, const std::vector<double>& roughness,
               Network& network);

/// Setup::inward along an axis of `cells` cells; none if it is periodic.
std::optional<Tensor> inward_signs(const Setup& setup, int axis, std::int64_t cells);

/// Where a coordinate lies, in cells from the start of its axis. Refuses `what` outside the grid.
double place_in_cells(const Setup& setup, int axis, double coordinate, std::string_view what);

/// Refuses a map with a value in the domain that is negative or above `most`, and clears the rest.
std::vector<double> checked_map(const Setup& setup, const Tensor& map, std::string_view name,
                                double most = std::numeric_limits<float>::max());

}  // namespace frit::sim
