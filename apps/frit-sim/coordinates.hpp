#pragma once

#include "grid.hpp"

/// Coordinate systems, and the way from one grid to another.
namespace frit::sim {

/// The well-known text of "EPSG:27700", of a PROJ string or of a .prj file. A vertical part stays
/// only if it is in metres upwards, as all of frit's heights are.
std::optional<std::string> system_named(const std::string& description);
/// Such as "WGS 84 / UTM zone 17N".
std::string name_of_system(const std::string& system);
bool is_projected_in_metres(const std::string& system);
/// Whether a grid's projection makes lengths at its centre over 5% too long or too short, as Web
/// Mercator does away from the equator.
bool is_distorted(const Grid& grid);
/// Whether both are known, and differ in the plane.
bool systems_differ(const std::string& a, const std::string& b);
/// The zone of UTM in which a grid's centre lies.
std::string utm_zone_of(const Grid& grid);

/// The box around a grid in another system, with square cells of the same area.
Grid reprojected(const Grid& grid, const std::string& system);

/// By axis, whether its low side and its high side are meant.
using Sides = std::array<std::array<bool, 2>, 2>;
/// A grid lies askew in the box around it. This gives the cells of that box that remain when each
/// of `sides` moves inwards until it is past the grid's edge.
Block cells_within(const Grid& grid, const Grid& box, const Sides& sides);

enum class Resampling : std::uint8_t {
  mean,    ///< over each new cell
  smooth,  ///< bilinear where the new cells are no larger, and else the mean
};
/// A field on `from` as a field on `to`; none if they do not meet. A cell's value does not depend
/// on the rectangle in which it is read.
std::optional<Plane> resampled(const Plane& plane, Grid from, Grid to, Resampling method);

}  // namespace frit::sim
