#include "problem.hpp"

#include <algorithm>
#include <cmath>

namespace frit::sim {
namespace {

void require(bool holds, std::string_view name, double value, std::string_view rule) {
  if (!holds || !std::isfinite(value)) reject("{} is {}, but must be {}", name, value, rule);
}

double value_or(const Boundary& side, const std::string& name, double otherwise) {
  const auto found = side.values.find(name);
  return found == side.values.end() ? otherwise : found->second;
}

double gas_pressure(const Problem& problem, const Boundary& side) {
  const double momentum = std::hypot(value_or(side, "rho_u", 0), value_or(side, "rho_v", 0));
  return (problem.gamma - 1) *
         (side.values.at("E") - momentum * momentum / 2 / side.values.at("rho"));
}

void validate_side(const Problem& problem, const Boundary& side, std::string_view name) {
  const std::vector<std::string> fields = field_names(problem.equation);
  if ((side.kind == Boundary::Kind::inflow) == side.values.empty())
    reject("the {} boundary needs values if it is an inflow, and must have none if not", name);
  if (side.kind == Boundary::Kind::drain) require_kp07(problem, "a drain");
  if (side.values.contains("surface")) require_kp07(problem, "a boundary with a surface");
  if (side.values.contains("surface") && side.values.contains("h"))
    reject("the {} boundary must give h or surface, not both", name);
  for (const auto& [field, value] : side.values) {
    if (field != "surface" && std::ranges::count(fields, field) == 0)
      reject("the {} boundary gives '{}', which is no field of this equation", name, field);
    const bool is_mass = field == fields[0];
    require(!is_mass || value > 0, fmt::format("{} at the {} boundary", field, name), value,
            is_mass ? "positive" : "finite");
  }
  if (problem.equation != Equation::euler || side.values.empty()) return;
  if (side.values.size() != fields.size())
    reject("the inflow of gas at the {} boundary needs rho, rho_u, rho_v and E", name);
  require(gas_pressure(problem, side) > 0, fmt::format("the pressure at the {} boundary", name),
          gas_pressure(problem, side), "positive");
}

}  // namespace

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
  return side.kind == Boundary::Kind::outflow || side.kind == Boundary::Kind::drain;
}

std::optional<double> discharge_of(const Boundary& side, int axis) {
  if (side.kind == Boundary::Kind::wall) return 0;
  const auto given = side.values.find(axis == x_axis ? "hu" : "hv");
  const bool has_depth = side.values.contains("h") || side.values.contains("surface");
  if (given == side.values.end() || (has_depth && given->second == 0)) return std::nullopt;
  return given->second;
}

std::vector<int> open_axes(const Problem& problem) {
  std::vector<int> axes;
  for (const int axis : {y_axis, x_axis}) {
    if (problem.equation == Equation::shallow_water &&
        (is_open(side_of(problem, axis, 0)) || is_open(side_of(problem, axis, 1))))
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
  require(problem.rain >= 0, "rain", problem.rain, "at least 0");
  constexpr double thinnest = 1e-15;  // friction takes depth^(-7/3), which must fit f32
  require(problem.dry_depth >= thinnest, "dry_depth", problem.dry_depth, "at least 1e-15");
  if (problem.manning != 0) require_kp07(problem, "friction");
  if (problem.rain != 0) require_kp07(problem, "rain");
  for (const int axis : {y_axis, x_axis}) {
    const Boundary &low = side_of(problem, axis, 0), &high = side_of(problem, axis, 1);
    if ((low.kind == Boundary::Kind::periodic) != (high.kind == Boundary::Kind::periodic)) {
      reject("the {} and {} boundaries must both be periodic, or neither", side_name(axis, 0),
             side_name(axis, 1));
    }
    validate_side(problem, low, side_name(axis, 0));
    validate_side(problem, high, side_name(axis, 1));
  }
}

double arriving_speed(const Problem& problem, double spacing, double lowest_bed) {
  const double gravity = Law(problem).gravity();
  // At this speed, a wave on the water that rains in one step crosses one cell in that step.
  double speed = std::cbrt(gravity * problem.rain * spacing);
  for (const Boundary* side : {&problem.west, &problem.east, &problem.south, &problem.north}) {
    if (side->values.empty()) continue;
    const std::vector<std::string> names = field_names(problem.equation);
    const double momentum = std::hypot(value_or(*side, names[1], 0), value_or(*side, names[2], 0));
    const double sea = value_or(*side, "surface", lowest_bed) - lowest_bed;
    const double mass =
        value_or(*side, names[0], std::max(sea, std::cbrt(momentum * momentum / gravity)));
    const double square = problem.equation == Equation::euler
                              ? problem.gamma * gas_pressure(problem, *side) / mass
                              : gravity * mass;
    if (mass > 0) speed = std::max(speed, momentum / mass + std::sqrt(square));
  }
  return speed;
}

}  // namespace frit::sim
