// Initial states that scale with the grid.
#include <cmath>
#include <numbers>

#include "scenario.hpp"

namespace frit::sim {
namespace {

constexpr double turn = 2 * std::numbers::pi;

/// A point, measured from the grid's corner.
struct Place {
  double x, y, width, height;

  [[nodiscard]] double distance(double share_x, double share_y) const {
    return std::hypot(x - share_x * width, y - share_y * height) / std::min(width, height);
  }
};

/// The surface of water; or the density, the velocities and the pressure of a gas.
using State = std::array<double, 4>;
using Parameters = std::map<std::string, double>;

struct Preset {
  std::string name;
  Equation equation;
  Parameters defaults;
  State (*state)(const Place&, const Parameters&, const Problem&);
};

State dam_break(const Place& at, const Parameters& given, const Problem& /*problem*/) {
  const bool behind = given.at("radius") > 0
                          ? at.distance(given.at("position"), 0.5) < given.at("radius")
                          : at.x < given.at("position") * at.width;
  return {given.at(behind ? "upstream" : "downstream")};
}

State bump(const Place& at, const Parameters& given, const Problem& /*problem*/) {
  const double distance = at.distance(0.5, 0.5) / given.at("radius");
  return {given.at("level") + given.at("amplitude") * std::exp(-distance * distance)};
}

/// A dense band in the middle moves against the gas beside it.
State kelvin_helmholtz(const Place& at, const Parameters& given, const Problem& /*problem*/) {
  const double layer = (0.25 - std::abs(at.y / at.height - 0.5)) / given.at("thickness");
  const double band = 0.5 + 0.5 * std::tanh(layer);
  const double ripple =
      std::sin(given.at("waves") * turn * at.x / at.width) * std::exp(-layer * layer / 32);
  return {1 + band, band - 0.5, given.at("amplitude") * ripple, 2.5};
}

/// Dense gas rests on light gas.
State rayleigh_taylor(const Place& at, const Parameters& given, const Problem& problem) {
  const double above = at.y - at.height / 2;
  const double density = above > 0 ? 2 : 1;
  const double ripple =
      (1 - std::cos(turn * at.x / at.width)) * (1 + std::cos(turn * above / at.height));
  return {density, 0, given.at("amplitude") * ripple / 4,
          2.5 - density * Law(problem).gravity() * above};
}

/// A shock runs east into a round bubble.
State shock_bubble(const Place& at, const Parameters& given, const Problem& problem) {
  const double gamma = problem.gamma, square = given.at("mach") * given.at("mach");
  if (at.x >= at.width / 20)
    return {at.distance(0.25, 0.5) < given.at("radius") ? given.at("density") : 1, 0, 0, 1};
  const double density = (gamma + 1) * square / ((gamma - 1) * square + 2);
  return {density, given.at("mach") * std::sqrt(gamma) * (1 - 1 / density), 0,
          1 + 2 * gamma / (gamma + 1) * (square - 1)};
}

const Preset& find_preset(const Setting& setting) {
  static const std::vector<Preset> presets{
      {"dam-break",
       Equation::shallow_water,
       {{"upstream", 2}, {"downstream", 1}, {"position", 0.5}, {"radius", 0}},
       dam_break},
      {"bump", Equation::shallow_water, {{"level", 1}, {"amplitude", 0.1}, {"radius", 0.1}}, bump},
      {"kelvin-helmholtz",
       Equation::euler,
       {{"amplitude", 0.01}, {"thickness", 0.005}, {"waves", 2}},
       kelvin_helmholtz},
      {"rayleigh-taylor", Equation::euler, {{"amplitude", 0.01}}, rayleigh_taylor},
      {"shock-bubble",
       Equation::euler,
       {{"mach", 3}, {"density", 0.1}, {"radius", 0.2}},
       shock_bubble},
  };
  std::vector<std::string> names;
  for (const Preset& preset : presets) names.push_back(preset.name);
  return presets[setting.choice(names)];
}

}  // namespace

std::vector<std::string> preset_parameters(const Setting& preset) {
  std::vector<std::string> names;
  for (const auto& [name, value] : find_preset(preset).defaults) names.push_back(name);
  return names;
}

Planes preset_fields(const Setting& initial, const Problem& problem, const Grid& grid) {
  const Preset& preset = find_preset(initial["preset"]);
  if (preset.equation != problem.equation)
    initial["preset"].refuse(fmt::format("the preset {} is for the other equation", preset.name));
  if (preset.state == rayleigh_taylor && !problem.gravity)
    initial["preset"].refuse("this preset needs gravity, such as gravity = 0.1");
  Parameters given = preset.defaults;
  for (auto& [name, value] : given) value = initial[name].number_or(value);
  const auto state = [=, &preset](std::int64_t y, std::int64_t x) {
    return preset.state(
        {grid.centre(x_axis, x) - grid.origin[x_axis], grid.centre(y_axis, y) - grid.origin[y_axis],
         grid.size[x_axis], grid.size[y_axis]},
        given, problem);
  };
  if (problem.equation == Equation::shallow_water)
    return {{"surface", by_cell([=](std::int64_t y, std::int64_t x) { return state(y, x)[0]; })}};
  Planes planes;
  for (const std::string& field : field_names(problem.equation)) {
    planes.emplace(field, by_cell([state, gamma = problem.gamma, number = planes.size()](
                                      std::int64_t y, std::int64_t x) {
                     const auto [density, u, v, pressure] = state(y, x);
                     return State{density, density * u, density * v,
                                  pressure / (gamma - 1) + density * (u * u + v * v) / 2}[number];
                   }));
  }
  return planes;
}

}  // namespace frit::sim
