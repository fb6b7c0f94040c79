#include "section.hpp"

#include <cmath>

#include "domain.hpp"

namespace frit::sim {

Section::Section(const Setup& setup, const Network& network, const Polyline& points,
                 std::string_view name) {
  require_kp07(setup.problem, "a section");
  using Corner = std::array<std::int64_t, 2>;
  std::vector<Corner> corners;
  for (const auto& [x, y] : points) {
    corners.push_back({std::llround(place_in_cells(setup, y_axis, y, name)),
                       std::llround(place_in_cells(setup, x_axis, x, name))});
  }
  bool has_faces = false;
  for (std::size_t i = 1; i < corners.size(); ++i) {
    const Corner from = corners[i - 1], to = corners[i];
    for (Corner at = from; at != to; has_faces = true) {
      // It moves along the axis on which its next half step is due first.
      const auto due = [&](int axis) {
        return (2 * std::abs(at.at(axis) - from.at(axis)) + 1) *
               std::abs(to.at(1 - axis) - from.at(1 - axis));
      };
      const bool leans =
          due(x_axis) == due(y_axis) && from < to;  // the same way in both directions
      const int along = due(x_axis) < due(y_axis) || leans ? x_axis : y_axis, across = 1 - along;
      const int way = to.at(along) > at.at(along) ? 1 : -1;
      Corner face = at;
      at.at(along) += way;
      face.at(along) = std::min(face.at(along), at.at(along));
      // A face belongs to the block of the cell after it, and the last one to that before it.
      Corner cell = face;
      cell.at(across) = std::min(cell.at(across), network.cells.at(across) - 1);
      if (!setup.block.position_of(cell)) continue;
      Block faces = setup.block;
      ++faces.extent.at(across);
      places_.at(across).push_back(faces.position_of(face).value());
      widths_.at(across).push_back((along == x_axis ? way : -way) * setup.spacing.at(along));
    }
  }
  if (!has_faces) reject("{} needs two or more points that are a cell or more apart", name);
}

double Section::discharge(const Fields& discharges, Network& network) const {
  std::vector<double> flows;
  for (const int axis : {y_axis, x_axis}) {
    if (places_.at(axis).empty()) continue;
    const Tensor& plane = discharges[axis];
    const std::vector<double> values =
        take(reshape(plane, {-1}), tensor(places_.at(axis), plane.device())).to_vector<double>();
    for (std::size_t i = 0; i < values.size(); ++i)
      flows.push_back(values[i] * widths_.at(axis)[i]);
  }
  return network.total(flows);
}

}  // namespace frit::sim
