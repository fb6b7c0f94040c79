#pragma once

#include <frit/ops.hpp>

/// Shorthand for writing schemes: lists of planes, and their neighbours along an axis.
namespace frit::sim {

using Fields = std::vector<Tensor>;

constexpr int y_axis = 0;
constexpr int x_axis = 1;

/// `function` of the first of each list, of the second of each, and so on.
template <class Function, class... More>
Fields each(const Function& function, const Fields& first, const More&... more) {
  Fields results;
  for (std::size_t i = 0; i < first.size(); ++i) results.push_back(function(first[i], more[i]...));
  return results;
}

/// Without `before` cells at the start of an axis and `after` at its end.
inline Tensor cut(const Tensor& plane, int axis, std::int64_t before, std::int64_t after) {
  return slice(plane, axis, before, plane.shape()[axis] - after);
}
inline Fields cut(const Fields& planes, int axis, std::int64_t before, std::int64_t after) {
  return each([&](const Tensor& plane) { return cut(plane, axis, before, after); }, planes);
}

/// Of each pair of neighbours, the first and the second.
template <class Planes>
Planes left(const Planes& planes, int axis) {
  return cut(planes, axis, 0, 1);
}
template <class Planes>
Planes right(const Planes& planes, int axis) {
  return cut(planes, axis, 1, 0);
}
template <class Planes>
Planes trim(const Planes& planes, int axis, std::int64_t cells) {
  return cut(planes, axis, cells, cells);
}
template <class Planes>
Planes trim(const Planes& planes, std::int64_t cells) {
  return trim(trim(planes, x_axis, cells), y_axis, cells);
}

inline Tensor jump(const Tensor& plane, int axis) { return right(plane, axis) - left(plane, axis); }

/// Puts the momentum along `axis` second and the other one third, or back again.
inline Fields facing(Fields fields, int axis) {
  if (axis == y_axis) std::swap(fields[1], fields[2]);
  return fields;
}

}  // namespace frit::sim
