#include "ghosts.hpp"

#include <cmath>

namespace frit::sim {
namespace {

using Kind = Boundary::Kind;

Tensor edge(const Tensor& cells, int axis, int end, std::int64_t width) {
  return end == 0 ? slice(cells, axis, 0, width) : slice(cells, axis, -width);
}

/// How far the bed falls beyond its edge, if it goes on as it ends. It never rises.
Tensor fall_beyond(const Tensor& bed, int axis, int end, std::int64_t width) {
  const Tensor rise = jump(edge(bed, axis, end, 2), axis);
  const Tensor distance = expand_dims(arange(width, bed.dtype(), bed.device()) + 1, 1 - axis);
  return end == 0 ? maximum(rise, 0) * flip(distance, axis) : maximum(-rise, 0) * distance;
}

Fields boundary_cells(const Problem& problem, const Fields& cells, int axis, int end,
                      std::int64_t width) {
  const Boundary& side = side_of(problem, axis, end);
  const std::vector<std::string> names = field_names(problem.equation);
  const bool has_fixed = cells.size() > names.size();
  const int normal = axis == x_axis ? 1 : 2;
  Shape shape = cells[0].shape();
  shape[axis] = width;
  const auto continued = [&](const Tensor& plane) {
    if (side.kind == Kind::periodic) return edge(plane, axis, 1 - end, width);
    if (side.kind == Kind::wall) return flip(edge(plane, axis, end, width), axis);
    return broadcast_to(edge(plane, axis, end, 1), shape);
  };
  Fields ghosts = each(continued, cells);
  if (side.kind == Kind::wall) ghosts[normal] = -ghosts[normal];
  if (side.kind == Kind::wall && has_fixed && problem.equation == Equation::euler && axis == y_axis)
    ghosts.back() = -ghosts.back();
  if (side.kind == Kind::drain && has_fixed && cells[0].shape()[axis] > 1)
    ghosts.back() = ghosts.back() - fall_beyond(cells.back(), axis, end, width);
  const auto given = [&](const std::string& name) {
    return full(shape, side.values.at(name), cells[0].dtype(), cells[0].device());
  };
  if (side.values.contains(names[normal])) {
    // A discharge comes in at no less than its critical depth, or it could not enter a dry grid.
    const double discharge = side.values.at(names[normal]);
    ghosts[0] = maximum(ghosts[0], std::cbrt(discharge * discharge / Law(problem).gravity()));
  }
  if (side.values.contains("surface"))
    ghosts[0] = maximum(has_fixed ? given("surface") - ghosts.back() : given("surface"), 0);
  for (std::size_t field = 0; field < names.size(); ++field) {
    if (side.values.contains(names[field])) ghosts[field] = given(names[field]);
  }
  return ghosts;
}

/// Adds ghost cells at both ends of an axis to `cells`, which lie in the direction `from` as seen
/// from this process's block.
Fields extended(const Problem& problem, Fields cells, int axis, Direction from,
                const Received& received) {
  // A grid that is narrower than its ghosts is extended several times.
  for (std::int64_t missing = method_of(problem.scheme).ghosts; missing > 0;) {
    const std::int64_t width = std::min(missing, cells[0].shape()[axis]);
    const auto beyond = [&](int end) {
      from.at(axis) = 2 * end - 1;
      return received.contains(from) ? received.at(from)
                                     : boundary_cells(problem, cells, axis, end, width);
    };
    const auto join = [&](const Tensor& before, const Tensor& middle, const Tensor& after) {
      return concatenate({before, middle, after}, axis);
    };
    cells = each(join, beyond(0), cells, beyond(1));
    missing -= width;
  }
  return cells;
}

}  // namespace

Fields with_ghosts(const Problem& problem, const Fields& cells, const Received& received) {
  Received rows;
  for (const int step : {-1, 1}) {
    const Direction direction{step, 0};
    if (received.contains(direction))
      rows[direction] = extended(problem, received.at(direction), x_axis, direction, received);
  }
  return extended(problem, extended(problem, cells, x_axis, {}, received), y_axis, {}, rows);
}

Tensor edge_towards(const Tensor& cells, const Direction& direction, int ghosts) {
  Tensor part = cells;
  for (const int axis : {y_axis, x_axis}) {
    if (direction.at(axis) != 0) part = edge(part, axis, direction.at(axis) > 0 ? 1 : 0, ghosts);
  }
  return part;
}

}  // namespace frit::sim
