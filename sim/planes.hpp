#pragma once

#include <frit/size.hpp>

/// Shorthand for writing schemes: lists of planes, and their neighbours along an axis. A plane may
/// also be a stack of planes, so its axes are counted from the end.
namespace frit::sim {

using Fields = std::vector<Tensor>;

constexpr int y_axis = 0;
constexpr int x_axis = 1;

/// Maps `function` over lists in step: result i is `function` of plane i of every list.
template <class Function, class... More>
Fields each(const Function& function, const Fields& first, const More&... more) {
  Fields results;
  for (std::size_t i = 0; i < first.size(); ++i) results.push_back(function(first[i], more[i]...));
  return results;
}

inline std::int64_t length_of(const Tensor& plane, int axis) {
  return sizes_of(plane).end()[axis - 2].value();
}

/// A plane without `before` cells at the start of an axis and `after` at its end.
inline Tensor cut(const Tensor& plane, int axis, std::int64_t before, std::int64_t after) {
  return slice(plane, axis - 2, before, length_of(plane, axis) - after);
}
inline Fields cut(const Fields& planes, int axis, std::int64_t before, std::int64_t after) {
  return each([&](const Tensor& plane) { return cut(plane, axis, before, after); }, planes);
}

/// `left` gives the cell before each interior face along an axis, and `right` the cell after it.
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

/// The `width` cells at the start (0) or the end (1) of an axis.
inline Tensor edge(const Tensor& cells, int axis, int end, std::int64_t width) {
  return end == 0 ? slice(cells, axis - 2, 0, width) : slice(cells, axis - 2, -width);
}

/// Kahan's summation of an amount that is never negative: the sum, and the remainder that it could
/// not take in, which belongs to the next `gain`.
inline Fields add_with_remainder(const Tensor& amount, const Tensor& gain) {
  const Tensor sum = maximum(amount + gain, 0);
  return {sum, gain - (sum - amount)};
}

/// What rounding to `precision` takes from a number.
inline double lost_in(DType precision, double value) {
  return precision == f32 ? value - static_cast<float>(value) : 0;
}

/// Orders fields so that the momentum along `axis` is second and the other one third. Doing it
/// twice restores the order.
inline Fields facing(Fields fields, int axis) {
  if (axis == y_axis) std::swap(fields[1], fields[2]);
  return fields;
}

}  // namespace frit::sim
