#include "region.hpp"

namespace frit::sim {

Tensor Region::places(int axis, std::int64_t length, const std::array<std::int64_t, 2>& box) const {
  const Tensor& corners = corners_.value();
  // All arithmetic follows the broadcast, so the compiler stores none of it. It then proves from
  // the bounds that every place is in range, and moves whole vectors.
  const Tensor first = broadcast_to(expand_dims(slice(corners, 1, axis, axis + 1), 2),
                                    Sizes{sizes_of(corners)[0], box[y_axis], box[x_axis]});
  return clip(first, 0, length - shape_.extent.at(axis)) +
         expand_dims(arange(box.at(axis), i64, corners.device()), 1 - axis);
}

Fields Region::cells_in(const Shape& plane, int margin, int ghosts) const {
  const std::array box{shape_.extent[y_axis] + 2 * ghosts, shape_.extent[x_axis] + 2 * ghosts};
  const auto cells = [&](int axis) {
    return places(axis, plane[axis] - 2 * margin, box) + (margin - ghosts);
  };
  return {cells(y_axis), cells(x_axis)};
}

Tensor Region::of(const Tensor& plane, int margin, int ghosts) const {
  if (corners_) {
    const Fields cells = cells_in(plane.shape(), margin, ghosts);
    return take(reshape(plane, {-1}), cells[y_axis] * plane.shape()[x_axis] + cells[x_axis], 0,
                IndexMode::fill);
  }
  Tensor part = plane;
  for (const int axis : {y_axis, x_axis}) {
    const std::int64_t start = shape_.first.at(axis) + margin - ghosts;
    part = slice(part, axis, start, start + shape_.extent.at(axis) + 2 * ghosts);
  }
  return part;
}

Fields Region::of(const Fields& planes, int margin, int ghosts) const {
  return each([&](const Tensor& plane) { return of(plane, margin, ghosts); }, planes);
}

Tensor Region::along(int axis, const Tensor& values, std::int64_t start, std::int64_t more) const {
  const std::int64_t count = shape_.extent.at(axis) + more;
  if (corners_) {
    std::array<std::int64_t, 2> box{1, 1};
    box.at(axis) = count;
    return take(values, places(axis, values.size() - start - more, box) + start, 0,
                IndexMode::fill);
  }
  start += shape_.first.at(axis);
  return expand_dims(slice(values, 0, start, start + count), 1 - axis);
}

}  // namespace frit::sim
