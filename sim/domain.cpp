#include "domain.hpp"

#include <algorithm>
#include <cmath>
#include <span>

namespace frit::sim {
namespace {

/// How much the ground rises per cell along `heights`, which start at a side and run inland. Real
/// heights are rounded and noisy, so a line is fitted to the shortest stretch that shows its slope
/// clearly, or else to the one that shows it best.
double inland_rise(std::span<const double> heights) {
  constexpr int fewest_changes = 4;
  constexpr double clear = 30;  // the slope over its standard error
  double count = 0, sum = 0, moment = 0, squares = 0, rise = 0, best = 0;
  int changes = 0;
  for (std::size_t i = 0; i < heights.size() && !std::isnan(heights[i]); ++i) {
    const double height = heights[i] - heights[0];
    sum += height;
    moment += count * height;
    squares += height * height;
    ++count;
    if (i == 0) continue;
    changes += heights[i] != heights[i - 1] ? 1 : 0;
    const double spread = count * (count * count - 1) / 12;
    const double slope = (moment - sum * (count - 1) / 2) / spread;
    const double explained = slope * slope * spread;
    const double scatter = std::max(squares - sum * sum / count - explained, 0.0);
    const double clarity =
        i < fewest_changes || slope == 0 ? 0 : std::sqrt(explained * (count - 2) / scatter);
    if (clarity >= best) std::tie(rise, best) = std::pair(slope, clarity);
    if (changes >= fewest_changes && clarity >= clear) break;
  }
  return rise;
}

/// For each cell along a side of the whole grid, the heights of `reach` cells from there inland.
std::vector<double> heights_inland(const std::vector<double>& bed, Network& network, int axis,
                                   int end, std::int64_t reach) {
  const auto [first, extent] = network.block;
  std::vector<double> heights(network.cells.at(1 - axis) * reach);
  for (std::int64_t step = 0; step < reach; ++step) {
    std::array<std::int64_t, 2> cell{};
    cell.at(axis) = (end == 0 ? step : network.cells.at(axis) - 1 - step) - first.at(axis);
    if (cell.at(axis) < 0 || cell.at(axis) >= extent.at(axis)) continue;
    for (std::int64_t& along = cell.at(1 - axis); along < extent.at(1 - axis); ++along) {
      heights[(first.at(1 - axis) + along) * reach + step] =
          bed[cell[y_axis] * extent[x_axis] + cell[x_axis]];
    }
  }
  return network.assemble(heights);
}

Tensor falls_beyond(const Setup& setup, const std::vector<double>& bed, Network& network, int axis,
                    int end) {
  constexpr std::int64_t longest_stretch = 256;
  const std::int64_t reach = std::min(longest_stretch, network.cells.at(axis));
  const std::int64_t length = network.cells.at(1 - axis);
  const std::vector<double> heights = heights_inland(bed, network, axis, end, reach);
  const bool wraps = side_of(setup.problem, 1 - axis, 0).kind == Boundary::Kind::periodic;
  const int ghosts = method_of(setup.problem.scheme).ghosts;
  std::vector<double> falls;
  for (std::int64_t place = -ghosts; place < length + ghosts; ++place) {
    const std::int64_t cell =
        wraps ? (place + ghosts * length) % length : std::clamp<std::int64_t>(place, 0, length - 1);
    falls.push_back(std::max(inland_rise(std::span(heights).subspan(cell * reach, reach)), 0.0));
  }
  return upload(falls, {std::ssize(falls)}, setup.options);
}

}  // namespace

double lay_bed(Setup& setup, const std::vector<double>& bed, Network& network) {
  double lowest = INFINITY, highest = -INFINITY;
  bool has_gaps = false;
  for (const double height : bed) {
    has_gaps = has_gaps || std::isnan(height);
    lowest = std::min(lowest, height);
    highest = std::max(highest, height);
  }
  lowest = -network.largest(-lowest);
  highest = network.largest(highest);
  has_gaps = network.largest(has_gaps ? 1 : 0) > 0;
  if (lowest > highest) reject("no cell of the bed has data");
  if (has_gaps) require_kp07(setup.problem, "a bed with cells without data");
  if (highest != lowest) require_kp07(setup.problem, "an uneven bed");
  if (setup.problem.scheme != Scheme::kp07 || (!has_gaps && lowest == 0 && highest == 0))
    return lowest;

  const auto add_plane = [&](const auto& value_of) {
    std::vector<double> values(bed.size());
    for (std::size_t i = 0; i < bed.size(); ++i)
      values[i] = std::isnan(bed[i]) ? 0 : value_of(bed[i]);
    setup.fixed.push_back(
        upload(values, {setup.block.extent[y_axis], setup.block.extent[x_axis]}, setup.options));
  };
  add_plane([](double height) { return height; });
  add_plane([&](double height) { return lost_in(setup.options.precision, height); });
  if (has_gaps) add_plane([](double /*height*/) { return 1.0; });

  const auto is_gap = [](double height) { return std::isnan(height); };
  for (const int axis : {y_axis, x_axis}) {
    for (const int end : {0, 1}) {
      const Boundary& side = side_of(setup.problem, axis, end);
      if (is_outlet(side))
        setup.falls[towards(axis, end)] = falls_beyond(setup, bed, network, axis, end);
      if (side.kind == Boundary::Kind::inflow &&
          std::ranges::all_of(heights_inland(bed, network, axis, end, 1), is_gap))
        reject("the {} boundary is an inflow, but no cell there has data", side_name(axis, end));
    }
  }
  return lowest;
}

std::optional<FaceRules> face_rules(const Setup& setup, int axis, std::int64_t cells) {
  if (side_of(setup.problem, axis, 0).kind == Boundary::Kind::periodic) return std::nullopt;
  const int outer = method_of(setup.problem.scheme).ghosts - 1;
  Shape shape{1, 1};
  shape[axis] = cells + 1 + 2 * outer;
  std::vector<double> least(shape[axis], -INFINITY), most(shape[axis], INFINITY);
  std::vector<double> inward(shape[axis]);
  for (const int end : {0, 1}) {
    const Boundary& side = side_of(setup.problem, axis, end);
    const std::int64_t face = outer + end * cells;
    if (is_open(side)) inward[face] = end == 0 ? 1 : -1;
    if (is_outlet(side)) (end == 0 ? most : least)[face] = 0;
    if (const auto discharge = discharge_of(side, axis)) least[face] = most[face] = *discharge;
  }
  return FaceRules{upload(least, shape, setup.options), upload(most, shape, setup.options),
                   upload(inward, shape, setup.options)};
}

}  // namespace frit::sim
