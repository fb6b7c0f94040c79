#include "scenario.hpp"

#include <cmath>

namespace frit::sim {
namespace {

constexpr std::int64_t format_version = 1;

Boundary read_side(const Setting& setting, Equation equation) {
  Boundary side;
  if (!setting) return side;
  std::vector<std::string> fields = field_names(equation);
  if (equation == Equation::shallow_water) fields.emplace_back("surface");
  if (setting.is_table()) {
    std::vector<std::string> keys = fields;
    keys.emplace_back("kind");
    setting.allow(keys);
  }
  side.kind =
      static_cast<Boundary::Kind>((setting.is_table() ? setting["kind"] : setting)
                                      .choice({"wall", "periodic", "outflow", "inflow", "drain"}));
  for (const std::string& field : fields) {
    if (setting[field]) side.values[field] = setting[field].number();
  }
  if (side.kind == Boundary::Kind::inflow && side.values.empty())
    setting.refuse(
        fmt::format("an inflow needs values, as in {{ kind = \"inflow\", {} = 1.0 }}", fields[0]));
  return side;
}

void read_boundaries(const Setting& table, Problem& problem) {
  if (table.is_table()) table.allow({"x", "y", "west", "east", "south", "north"});
  const auto side = [&](const std::string& name, const std::string& axis) {
    return read_side(!table.is_table() ? table
                     : table[name]     ? table[name]
                                       : table[axis],
                     problem.equation);
  };
  problem.west = side("west", "x");
  problem.east = side("east", "x");
  problem.south = side("south", "y");
  problem.north = side("north", "y");
}

Problem read_problem(const Setting& top) {
  Problem problem;
  problem.equation = static_cast<Equation>(top["equation"].choice({"shallow-water", "euler"}));
  std::vector<std::string> schemes;
  for (int scheme = 0; scheme <= static_cast<int>(Scheme::waf); ++scheme)
    schemes.emplace_back(method_of(static_cast<Scheme>(scheme)).name);
  problem.scheme = static_cast<Scheme>(top["scheme"].choice(schemes));
  if (top["courant"]) problem.courant = top["courant"].number();
  if (top["gravity"]) problem.gravity = top["gravity"].number();
  if (top["gamma"] && problem.equation != Equation::euler)
    top["gamma"].refuse("gamma is for a gas, not for shallow water");
  if (top["dry_depth"] && problem.scheme != Scheme::kp07)
    top["dry_depth"].refuse("dry_depth is for kp07");
  problem.gamma = top["gamma"].number_or(problem.gamma);
  problem.manning = top["manning"].number_or(0);
  problem.rain = top["rain"].number_or(0);
  problem.dry_depth = top["dry_depth"].number_or(problem.dry_depth);
  read_boundaries(top["boundary"], problem);
  return problem;
}

Series read_series(const Setting& interval, double end, double usual_count) {
  constexpr double most = 1e7;
  const Series series{interval ? interval.positive() : end / usual_count, end};
  if (end / series.interval > most) interval.refuse("this interval gives over ten million records");
  return series;
}

Gauge read_gauge(const Setting& setting, const Grid& grid, std::size_t number) {
  setting.allow({"name", "x", "y"});
  Gauge gauge{setting["name"] ? setting["name"].text() : std::to_string(number + 1)};
  for (const int axis : {y_axis, x_axis}) {
    const Setting coordinate = setting[axis == x_axis ? "x" : "y"];
    const double offset = coordinate.number() - grid.origin.at(axis);
    if (offset < 0 || offset > grid.size.at(axis)) {
      coordinate.refuse(
          fmt::format("the gauge '{}' lies outside the grid, which runs from {} to {}", gauge.name,
                      grid.origin.at(axis), grid.origin.at(axis) + grid.size.at(axis)));
    }
    gauge.cell.at(axis) =
        std::min(static_cast<std::int64_t>(offset / grid.spacing(axis)), grid.cells.at(axis) - 1);
  }
  return gauge;
}

void read_output(const Setting& output, double end, Scenario& scenario) {
  output.allow({"interval", "max_depth", "picture", "gauges", "gauge_interval"});
  scenario.records = read_series(output["interval"], end, 1);
  scenario.max_depth = output["max_depth"] && output["max_depth"].flag();
  std::vector<std::string> fields = field_names(scenario.problem.equation);
  if (!scenario.max_depth) scenario.initial.erase("max_depth");
  if (scenario.max_depth) fields.emplace_back("max_depth");
  if (output["picture"]) scenario.picture = fields[output["picture"].choice(fields)];
  if (!output["gauges"]) return;
  for (const Setting& gauge : output["gauges"].items())
    scenario.gauges.push_back(read_gauge(gauge, scenario.grid, scenario.gauges.size()));
  constexpr double usual_samples = 100;
  if (!scenario.gauges.empty())
    scenario.samples = read_series(output["gauge_interval"], end, usual_samples);
}

}  // namespace

std::int64_t Series::size() const {
  // A time that is the end but for rounding does not count twice.
  constexpr double slack = 1 - 1e-9;
  return interval == 0 ? 0 : static_cast<std::int64_t>(std::ceil(end / interval * slack)) + 1;
}

double Series::at(std::int64_t number) const {
  return number >= size()       ? INFINITY
         : number + 1 == size() ? end
                                : static_cast<double>(number) * interval;
}

Scenario read_scenario(const std::filesystem::path& path) {
  const Setting top = Setting::parse(path);
  if (top["version"] && top["version"].count() > format_version) {
    top["version"].refuse(
        fmt::format("this scenario needs a newer frit; this one reads version {}", format_version));
  }
  top.allow({"version", "equation", "scheme", "end_time", "grid", "boundary", "initial", "output",
             "courant", "gravity", "gamma", "manning", "rain", "dry_depth"});
  Scenario scenario{read_problem(top)};
  scenario.files = {path};
  const double end = top["end_time"].positive();
  read_initial_state(top, scenario);
  scenario.problem.size = {scenario.grid.size[x_axis], scenario.grid.size[y_axis]};
  read_output(top["output"], end, scenario);
  validate(scenario.problem);
  return scenario;
}

}  // namespace frit::sim
