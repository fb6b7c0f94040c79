#include "grid.hpp"

#include <algorithm>

namespace frit::sim {

Plane by_cell(const std::function<double(std::int64_t, std::int64_t)>& value) {
  return [value](const Block& block) {
    std::vector<double> values;
    values.reserve(block.size());
    for (std::int64_t y = 0; y < block.extent[y_axis]; ++y) {
      for (std::int64_t x = 0; x < block.extent[x_axis]; ++x)
        values.push_back(value(block.first[y_axis] + y, block.first[x_axis] + x));
    }
    return values;
  };
}

Plane uniform(double value) {
  return [value](const Block& block) { return std::vector<double>(block.size(), value); };
}

Plane combined(const Plane& a, const Plane& b, double (*combine)(double, double)) {
  return [=](const Block& block) {
    std::vector<double> values = a(block);
    std::ranges::transform(values, b(block), values.begin(), combine);
    return values;
  };
}

std::vector<Block> bands_of(const std::array<std::int64_t, 2>& cells) {
  const std::int64_t rows = std::max<std::int64_t>((1 << 20) / cells[x_axis], 1);
  std::vector<Block> bands;
  for (std::int64_t y = 0; y < cells[y_axis]; y += rows)
    bands.push_back({{y, 0}, {std::min(rows, cells[y_axis] - y), cells[x_axis]}});
  return bands;
}

Block overlap(const Block& a, const Block& b) {
  Block both;
  for (const int axis : {y_axis, x_axis}) {
    both.first.at(axis) = std::max(a.first.at(axis), b.first.at(axis));
    const std::int64_t stop =
        std::min(a.first.at(axis) + a.extent.at(axis), b.first.at(axis) + b.extent.at(axis));
    if (stop <= both.first.at(axis)) return {};
    both.extent.at(axis) = stop - both.first.at(axis);
  }
  return both;
}

void copy_overlap(const double* values, const Block& from, std::vector<double>& into,
                  const Block& to) {
  const auto [first, extent] = overlap(from, to);
  for (std::int64_t y = first[y_axis]; y < first[y_axis] + extent[y_axis]; ++y) {
    std::copy_n(values + from.position_of({y, first[x_axis]}).value(), extent[x_axis],
                &into[to.position_of({y, first[x_axis]}).value()]);
  }
}

void reverse(std::vector<double>& values, const std::array<std::int64_t, 2>& extent, int axis) {
  if (axis == y_axis) std::reverse(values.begin(), values.end());
  for (auto row = values.begin(); row != values.end(); row += extent[x_axis])
    std::reverse(row, row + extent[x_axis]);
}

std::vector<double> values_in(const Tensor& plane, const void* data, const Block& block) {
  std::vector<double> values;
  values.reserve(block.size());
  const auto append = [&](const auto* elements) {
    const std::int64_t width = plane.shape()[x_axis];
    for (std::int64_t y = 0; y < block.extent[y_axis]; ++y) {
      const auto* row = elements + (block.first[y_axis] + y) * width + block.first[x_axis];
      values.insert(values.end(), row, row + block.extent[x_axis]);
    }
  };
  plane.dtype() == f32 ? append(static_cast<const float*>(data))
                       : append(static_cast<const double*>(data));
  return values;
}

}  // namespace frit::sim
