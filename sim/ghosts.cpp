#include "ghosts.hpp"

#include <cmath>

namespace frit::sim {
namespace {

Tensor edge(const Tensor& cells, int axis, int end, std::int64_t width) {
  return end == 0 ? slice(cells, axis, 0, width) : slice(cells, axis, -width);
}

Tensor boundary_cells(const Problem& problem, int field, const Tensor& cells, int axis, int end,
                      std::int64_t width) {
  const Boundary& side = side_of(problem, axis, end);
  const int normal = axis == x_axis ? 1 : 2;
  if (side.kind == Boundary::Kind::periodic) return edge(cells, axis, 1 - end, width);
  if (side.kind == Boundary::Kind::wall) {
    const Tensor mirrored = flip(edge(cells, axis, end, width), axis);
    return field == normal ? -mirrored : mirrored;
  }
  Shape shape = cells.shape();
  shape[axis] = width;
  const Tensor copied = broadcast_to(edge(cells, axis, end, 1), shape);
  std::vector<std::string> names = field_names(problem.equation);
  names.emplace_back("bed");
  if (side.values.contains(names[field]))
    return full(shape, side.values.at(names[field]), cells.dtype(), cells.device());
  if (field != 0 || !side.values.contains(names[normal])) return copied;
  // A discharge comes in at no less than its critical depth, or it could not enter a dry grid.
  const double discharge = side.values.at(names[normal]);
  return maximum(copied, std::cbrt(discharge * discharge / Law(problem).gravity()));
}

/// Extends along one axis the block that lies at `from`.
Tensor extended(const Problem& problem, int field, Tensor cells, int axis, Direction from,
                const Received& received) {
  // A grid that is narrower than its ghosts is extended several times.
  for (std::int64_t missing = method_of(problem.scheme).ghosts; missing > 0;) {
    const std::int64_t width = std::min(missing, cells.shape()[axis]);
    const auto beyond = [&](int end) {
      from.at(axis) = 2 * end - 1;
      return received.contains(from) ? received.at(from)
                                     : boundary_cells(problem, field, cells, axis, end, width);
    };
    cells = concatenate({beyond(0), cells, beyond(1)}, axis);
    missing -= width;
  }
  return cells;
}

}  // namespace

Tensor with_ghosts(const Problem& problem, int field, const Tensor& cells,
                   const Received& received) {
  Received rows;
  for (const int step : {-1, 1}) {
    const Direction direction{step, 0};
    if (received.contains(direction))
      rows[direction] =
          extended(problem, field, received.at(direction), x_axis, direction, received);
  }
  return extended(problem, field, extended(problem, field, cells, x_axis, {}, received), y_axis, {},
                  rows);
}

Tensor edge_towards(const Tensor& cells, const Direction& direction, int ghosts) {
  Tensor part = cells;
  for (const int axis : {y_axis, x_axis}) {
    if (direction.at(axis) != 0) part = edge(part, axis, direction.at(axis) > 0 ? 1 : 0, ghosts);
  }
  return part;
}

}  // namespace frit::sim
