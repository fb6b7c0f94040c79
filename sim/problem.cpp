#include "problem.hpp"

#include <algorithm>
#include <cmath>

#include "series.hpp"

namespace frit::sim {
namespace {

void require(bool holds, std::string_view name, double value, std::string_view rule) {
  if (!holds || !std::isfinite(value)) reject("{} is {}, but must be {}", name, value, rule);
}

using Values = std::map<std::string, double>;

double value_or(const Values& values, const std::string& name, double otherwise) {
  const auto found = values.find(name);
  return found == values.end() ? otherwise : found->second;
}

double gas_pressure(const Problem& problem, const Values& values) {
  const double momentum = std::hypot(value_or(values, "rho_u", 0), value_or(values, "rho_v", 0));
  return (problem.gamma - 1) * (values.at("E") - momentum * momentum / 2 / values.at("rho"));
}

/// The pressure is concave in the fields, so it is least on a row of one of them.
void validate_gas(const Problem& problem, const Boundary& side, std::string_view name) {
  if (side.values.size() != field_names(problem.equation).size())
    reject("the inflow of gas at {} needs rho, rho_u, rho_v and E", name);
  for (const auto& entry : side.values) {
    for (const double time : entry.second.times.empty() ? std::vector{0.0} : entry.second.times) {
      Values values;
      for (const auto& [field, series] : side.values) values[field] = line_at(series, time).value;
      const double pressure = gas_pressure(problem, values);
      require(pressure > 0, fmt::format("the pressure at {}", name), pressure, "positive");
    }
  }
}

void validate_supplies(const Problem& problem) {
  validate_series(problem.rain, "rain", 0);
  const std::vector<double>& times = problem.rain_maps.times;
  if (times.empty() == static_cast<bool>(problem.rain_maps.map))
    reject("maps of rain need both their times and a function that gives them");
  if (!times.empty()) validate_series({times, std::vector<double>(times.size())}, "rain", 0);
  if (!is_nothing(problem.rain) || !times.empty()) require_kp07(problem, "rain");
  for (std::size_t i = 0; i < problem.sources.size(); ++i) {
    require_kp07(problem, "a source");
    validate_series(problem.sources[i].discharge, fmt::format("the discharge of sources[{}]", i),
                    0);
  }
}

void validate_openings(const Problem& problem) {
  for (std::size_t i = 0; i < problem.openings.size(); ++i) {
    const auto& [side, from, to, boundary] = problem.openings[i];
    const std::string name = fmt::format("openings[{}]", i);
    require_kp07(problem, "an opening");
    if (boundary.kind == Boundary::Kind::periodic ||
        side_of(problem, axis_of(side), end_of(side)).kind == Boundary::Kind::periodic)
      reject("{} can neither be periodic nor lie in a periodic side", name);
    if (!(from < to)) reject("{} runs from {} to {}, but must run upwards", name, from, to);
    validate_side(problem, boundary, axis_of(side), name);
  }
}

}  // namespace

void validate_series(const Series& series, std::string_view name, double least) {
  const auto& [times, values] = series;
  if (values.size() != std::max<std::size_t>(times.size(), 1) || times.size() == 1) {
    reject("{} has {} times and {} values, but needs two or more of each, and as many", name,
           times.size(), values.size());
  }
  for (std::size_t row = 0; row < values.size(); ++row) {
    if (!times.empty() && (!std::isfinite(times[row]) || (row > 0 && times[row] <= times[row - 1])))
      reject("the times of {} must rise, but that of row {} is {}", name, row, times[row]);
    if (values[row] >= least && std::isfinite(values[row])) continue;
    reject("{}{} is {}, but must be {}", name, times.empty() ? "" : fmt::format(" in row {}", row),
           values[row],
           std::isinf(least) ? "finite"
           : least > 0       ? "positive"
                             : "at least 0");
  }
}

void validate_side(const Problem& problem, const Boundary& side, int axis, std::string_view name) {
  const std::vector<std::string> fields = field_names(problem.equation);
  const bool is_gas = problem.equation == Equation::euler;
  if ((side.kind == Boundary::Kind::inflow) == side.values.empty())
    reject("{} needs values if it is an inflow, and must have none if not", name);
  if (side.kind == Boundary::Kind::drain) require_kp07(problem, "a drain");
  if (side.kind == Boundary::Kind::outfall) require_kp07(problem, "an outfall");
  if (side.slope && side.kind != Boundary::Kind::drain)
    reject("{} has a slope, which only a drain takes", name);
  if (side.slope)
    require(*side.slope > 0, fmt::format("the slope at {}", name), *side.slope, "positive");
  if (side.values.contains("surface")) require_kp07(problem, "a boundary with a surface");
  if (side.values.contains("surface") && side.values.contains("h"))
    reject("{} must give h or surface, not both", name);
  if (side.values.contains("discharge") && side.values.contains(discharge_name(axis)))
    reject("{} must give {} or discharge, not both", name, discharge_name(axis));
  const double least_mass = problem.scheme == Scheme::kp07 ? 0 : std::numeric_limits<double>::min();
  for (const auto& [field, series] : side.values) {
    if ((is_gas || (field != "surface" && field != "discharge")) &&
        std::ranges::count(fields, field) == 0)
      reject("{} gives '{}', which is no field of this equation", name, field);
    validate_series(series, fmt::format("{} at {}", field, name),
                    field == fields[0] ? least_mass : -INFINITY);
  }
  if (is_gas && !side.values.empty()) validate_gas(problem, side, name);
}

std::vector<std::string> field_names(Equation equation) {
  if (equation == Equation::euler) return {"rho", "rho_u", "rho_v", "E"};
  return {"h", "hu", "hv"};
}

const Boundary& side_of(const Problem& problem, int axis, int end) {
  if (axis == x_axis) return end == 0 ? problem.west : problem.east;
  return end == 0 ? problem.south : problem.north;
}

std::string_view side_name(int axis, int end) {
  if (axis == x_axis) return end == 0 ? "west" : "east";
  return end == 0 ? "south" : "north";
}

bool is_open(const Boundary& side) {
  return side.kind == Boundary::Kind::inflow || is_outlet(side);
}

bool is_outlet(const Boundary& side) {
  return side.kind == Boundary::Kind::outflow || side.kind == Boundary::Kind::drain ||
         side.kind == Boundary::Kind::outfall;
}

bool is_nothing(const Series& series) { return series.times.empty() && series.values.at(0) == 0; }

bool fixes_discharge(const Boundary& side, int axis) {
  const auto given = side.values.find(discharge_name(axis));
  if (given == side.values.end()) return side.values.contains("discharge");
  const bool has_depth = side.values.contains("h") || side.values.contains("surface");
  return !has_depth || !is_nothing(given->second);
}

std::vector<int> open_axes(const Problem& problem) {
  std::vector<int> axes;
  for (const int axis : {y_axis, x_axis}) {
    const auto crosses = [&](const Opening& opening) { return axis_of(opening.side) == axis; };
    if (problem.equation == Equation::shallow_water &&
        (is_open(side_of(problem, axis, 0)) || is_open(side_of(problem, axis, 1)) ||
         std::ranges::any_of(problem.openings, crosses)))
      axes.push_back(axis);
  }
  return axes;
}

void require_kp07(const Problem& problem, std::string_view feature) {
  if (problem.equation == Equation::euler)
    reject("{} is for shallow water, not for a gas", feature);
  if (problem.scheme != Scheme::kp07)
    reject("the scheme {} cannot handle {}; use kp07", method_of(problem.scheme).name, feature);
}

void validate(const Problem& problem) {
  const Method& method = method_of(problem.scheme);
  const Law law(problem);
  if (law.is_gas() && !method.solves_euler)
    reject("the scheme {} cannot solve the Euler equations; use kp07-split or hll2", method.name);
  for (const double size : problem.size) require(size > 0, "the grid's size", size, "positive");
  const double courant = problem.courant.value_or(method.courant);
  require(courant > 0 && courant <= method.highest_courant, "courant", courant,
          fmt::format("above 0 and, for {}, at most {}", method.name, method.highest_courant));
  require(law.is_gas() || law.gravity() > 0, "gravity", law.gravity(),
          law.is_gas() ? "finite" : "positive");
  require(problem.gamma > 1, "gamma", problem.gamma, "above 1");
  require(problem.manning >= 0, "manning", problem.manning, "at least 0");
  for (const double start : problem.origin) require(true, "the grid's origin", start, "finite");
  constexpr double thinnest = 1e-15;  // friction takes depth^(-7/3), which must fit f32
  require(problem.dry_depth >= thinnest, "dry_depth", problem.dry_depth, "at least 1e-15");
  if (problem.manning != 0) require_kp07(problem, "friction");
  validate_supplies(problem);
  validate_openings(problem);
  for (const int axis : {y_axis, x_axis}) {
    const Boundary &low = side_of(problem, axis, 0), &high = side_of(problem, axis, 1);
    if ((low.kind == Boundary::Kind::periodic) != (high.kind == Boundary::Kind::periodic)) {
      reject("the {} and {} boundaries must both be periodic, or neither", side_name(axis, 0),
             side_name(axis, 1));
    }
    validate_side(problem, low, axis, fmt::format("the {} boundary", side_name(axis, 0)));
    validate_side(problem, high, axis, fmt::format("the {} boundary", side_name(axis, 1)));
  }
}

double arriving_speed(const Problem& problem, const Values& values, double lowest_bed) {
  if (values.empty()) return 0;
  const double gravity = Law(problem).gravity();
  const std::vector<std::string> names = field_names(problem.equation);
  const double momentum = std::hypot(value_or(values, names[1], 0), value_or(values, names[2], 0));
  const double sea = value_or(values, "surface", lowest_bed) - lowest_bed;
  const double mass =
      value_or(values, names[0], std::max(sea, std::cbrt(momentum * momentum / gravity)));
  const double square = problem.equation == Equation::euler
                            ? problem.gamma * gas_pressure(problem, values) / mass
                            : gravity * mass;
  return mass > 0 ? momentum / mass + std::sqrt(square) : 0;
}

}  // namespace frit::sim
