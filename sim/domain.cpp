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

/// Values along a side, continued into its ghost cells.
Tensor rim_of(const Setup& setup, const std::vector<double>& values, int axis) {
  const std::int64_t length = std::ssize(values);
  const bool wraps = side_of(setup.problem, 1 - axis, 0).kind == Boundary::Kind::periodic;
  const int ghosts = method_of(setup.problem.scheme).ghosts;
  std::vector<double> longer;
  for (std::int64_t place = -ghosts; place < length + ghosts; ++place) {
    longer.push_back(values[wraps ? (place + ghosts * length) % length
                                  : std::clamp<std::int64_t>(place, 0, length - 1)]);
  }
  return upload(longer, {std::ssize(longer)}, setup.options);
}

/// For each cell along a side, the place of its stretch in Setup::stretches.
std::vector<int> share_out(const Setup& setup, Side side, std::int64_t length) {
  const int own = static_cast<int>(side), along = 1 - axis_of(side);
  std::vector<int> owners(length, own);
  int number = static_cast<int>(Side::north);
  for (const Opening& opening : setup.problem.openings) {
    const std::string& name = setup.stretches.at(++number).name;
    if (opening.side != side) continue;
    const double from = place_in_cells(setup, along, opening.from, name);
    const double to = place_in_cells(setup, along, opening.to, name);
    // It has the cells whose centres it covers, or else the one in which it lies.
    std::int64_t first = std::llround(from), stop = std::llround(to);
    if (first == stop) {
      first = std::min(static_cast<std::int64_t>((from + to) / 2), length - 1);
      stop = first + 1;
    }
    for (std::int64_t cell = first; cell < stop; ++cell) {
      if (owners[cell] != own) reject("{} overlaps {}", name, setup.stretches[owners[cell]].name);
      owners[cell] = number;
    }
  }
  return owners;
}

std::vector<double> falls_beyond(const Setup& setup, const std::vector<double>& bed,
                                 Network& network, Side side, const std::vector<int>& owners) {
  constexpr std::int64_t longest_stretch = 256;
  const int axis = axis_of(side);
  const std::int64_t reach = std::min(longest_stretch, network.cells.at(axis));
  const std::vector<double> heights = heights_inland(bed, network, axis, end_of(side), reach);
  std::vector<double> falls;
  for (std::int64_t cell = 0; cell < std::ssize(owners); ++cell) {
    const std::optional<double>& slope = setup.stretches[owners[cell]].boundary.slope;
    falls.push_back(
        slope ? *slope * setup.spacing.at(axis)
              : std::max(inland_rise(std::span(heights).subspan(cell * reach, reach)), 0.0));
  }
  return falls;
}

void lay_side(Setup& setup, const std::vector<double>& bed, const std::vector<double>& roughness,
              Network& network, Side side) {
  const int axis = axis_of(side), end = end_of(side);
  const std::vector<int> owners = share_out(setup, side, network.cells.at(1 - axis));
  const std::vector<double> heights = heights_inland(bed, network, axis, end, 1);
  Rim& rim = setup.rims[towards(axis, end)];
  bool lets_out = false;
  for (int number = 0; number < std::ssize(setup.stretches); ++number) {
    Stretch& stretch = setup.stretches[number];
    if (stretch.axis != axis || stretch.end != end) continue;
    stretch.first = std::ranges::find(owners, number) - owners.begin();
    stretch.stop = owners.rend() - std::find(owners.rbegin(), owners.rend(), number);
    double cells = 0;
    for (std::size_t cell = 0; cell < owners.size(); ++cell)
      cells += owners[cell] == number && !std::isnan(heights[cell]) ? 1 : 0;
    stretch.width = cells * setup.spacing.at(1 - axis);
    const bool is_opening = number != static_cast<int>(side);
    if (cells == 0 && (is_opening || stretch.boundary.kind == Boundary::Kind::inflow)) {
      reject("{} is {}, but no cell there has data", stretch.name,
             is_opening ? "a part of a side" : "an inflow");
    }
    if (stretch.boundary.slope && !setup.has_friction())
      reject("{} has a slope, but without manning there is no normal depth", stretch.name);
    if (is_opening) rim.stretch = rim_of(setup, {owners.begin(), owners.end()}, axis);
    lets_out = lets_out || is_outlet(stretch.boundary);
  }
  if (!lets_out || setup.fixed.empty()) return;
  rim.fall = rim_of(setup, falls_beyond(setup, bed, network, side, owners), axis);
  if (setup.roughness)
    rim.roughness = rim_of(setup, heights_inland(roughness, network, axis, end, 1), axis);
}

bool has_given_slope(const Problem& problem) {
  const auto slopes = [](const Opening& opening) { return opening.boundary.slope.has_value(); };
  return problem.west.slope || problem.east.slope || problem.south.slope || problem.north.slope ||
         std::ranges::any_of(problem.openings, slopes);
}

}  // namespace

void lay_bed(Setup& setup, const std::vector<double>& bed, Network& network) {
  double lowest = INFINITY, highest = -INFINITY;
  bool has_gaps = false;
  for (const double height : bed) {
    has_gaps = has_gaps || std::isnan(height);
    setup.inside.push_back(!std::isnan(height));
    lowest = std::min(lowest, height);
    highest = std::max(highest, height);
  }
  lowest = -network.largest(-lowest);
  highest = network.largest(highest);
  has_gaps = network.largest(has_gaps ? 1 : 0) > 0;
  if (lowest > highest) reject("no cell of the bed has data");
  if (has_gaps) require_kp07(setup.problem, "a bed with cells without data");
  if (highest != lowest) require_kp07(setup.problem, "an uneven bed");
  setup.lowest_bed = lowest;
  const bool is_plain = !has_gaps && lowest == 0 && highest == 0 && !has_given_slope(setup.problem);
  if (setup.problem.scheme != Scheme::kp07 || is_plain) return;

  const auto add_plane = [&](const auto& value_of) {
    std::vector<double> values(bed.size());
    for (std::size_t i = 0; i < bed.size(); ++i)
      values[i] = std::isnan(bed[i]) ? 0 : value_of(bed[i]);
    setup.fixed.push_back(upload(values, setup.shape(), setup.options));
  };
  add_plane([](double height) { return height; });
  add_plane([&](double height) { return lost_in(setup.options.precision, height); });
  if (has_gaps) add_plane([](double /*height*/) { return 1.0; });
}

std::vector<double> checked_map(const Setup& setup, const Tensor& map, std::string_view name,
                                double most) {
  if (map.shape() != setup.shape()) reject("{} and 'h' differ in shape", name);
  std::vector<double> values = map.to_vector<double>();
  const auto [first, extent] = setup.block;
  for (std::int64_t i = 0; i < std::ssize(values); ++i) {
    if (!setup.inside[i]) values[i] = 0;
    if (values[i] >= 0 && values[i] <= most) continue;
    reject("{} {} in cell x = {}, y = {}, which is in the domain; it must be {}", name,
           std::isnan(values[i]) ? "has no value" : fmt::format("is {:g}", values[i]),
           first[x_axis] + i % extent[x_axis], first[y_axis] + i / extent[x_axis],
           most == 1 ? "from 0 to 1" : "finite and at least 0");
  }
  return values;
}

std::vector<double> lay_ground(Setup& setup, const NamedTensors& initial) {
  const std::size_t given =
      initial.count("conductivity") + initial.count("suction") + initial.count("moisture_deficit");
  if (given > 0) {
    require_kp07(setup.problem, "infiltration");
    if (given < 3) reject("infiltration needs conductivity, suction and moisture_deficit");
    setup.soil = {upload(checked_map(setup, initial.at("conductivity"), "conductivity"),
                         setup.shape(), setup.options)};
    std::vector<double> storage = checked_map(setup, initial.at("suction"), "suction");
    const std::vector<double> deficit =
        checked_map(setup, initial.at("moisture_deficit"), "moisture_deficit", 1);
    for (std::size_t i = 0; i < storage.size(); ++i) storage[i] *= deficit[i];
    setup.soil.push_back(upload(storage, setup.shape(), setup.options));
  }
  if (!initial.contains("manning")) return {};
  require_kp07(setup.problem, "friction");
  if (setup.problem.manning != 0) reject("give manning as a number or as a map, not both");
  std::vector<double> roughness = checked_map(setup, initial.at("manning"), "manning");
  for (double& value : roughness) value *= value;
  setup.roughness = upload(roughness, setup.shape(), setup.options);
  return roughness;
}

void lay_sides(Setup& setup, const std::vector<double>& bed, const std::vector<double>& roughness,
               Network& network) {
  constexpr std::array sides{Side::west, Side::east, Side::south, Side::north};
  for (const Side side : sides) {
    const int axis = axis_of(side), end = end_of(side);
    setup.stretches.push_back({axis, end, side_of(setup.problem, axis, end),
                               fmt::format("the {} boundary", side_name(axis, end))});
  }
  for (const Opening& opening : setup.problem.openings) {
    setup.stretches.push_back({axis_of(opening.side), end_of(opening.side), opening.boundary,
                               fmt::format("openings[{}]", setup.stretches.size() - sides.size())});
  }
  for (const Side side : sides) lay_side(setup, bed, roughness, network, side);
}

std::optional<Tensor> inward_signs(const Setup& setup, int axis, std::int64_t cells) {
  if (side_of(setup.problem, axis, 0).kind == Boundary::Kind::periodic) return std::nullopt;
  const int outer = method_of(setup.problem.scheme).ghosts - 1;
  std::vector<double> inward(cells + 1 + 2 * outer);
  inward[outer] = 1;
  inward[outer + cells] = -1;
  return upload(inward, {std::ssize(inward)}, setup.options);
}

double place_in_cells(const Setup& setup, int axis, double coordinate, std::string_view what) {
  const double start = setup.problem.origin.at(1 - axis), size = setup.problem.size.at(1 - axis);
  const double slack = 1e-6 * setup.spacing.at(axis);
  if (!(coordinate >= start - slack && coordinate <= start + size + slack)) {
    reject("{} lies outside the grid: it has {} = {}, and the grid runs from {} to {}", what,
           axis == x_axis ? "x" : "y", coordinate, start, start + size);
  }
  return std::clamp(coordinate - start, 0.0, size) / setup.spacing.at(axis);
}

}  // namespace frit::sim
