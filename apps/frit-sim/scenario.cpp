#include "scenario.hpp"

#include <algorithm>
#include <cmath>

namespace frit::sim {
namespace {

constexpr std::int64_t format_version = 1;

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
  problem.dry_depth = top["dry_depth"].number_or(problem.dry_depth);
  return problem;
}

Schedule read_schedule(const Setting& interval, double end, double usual_count) {
  constexpr double most = 1e7;
  const Schedule schedule{interval ? interval.positive() : end / usual_count, end};
  if (end / schedule.interval > most)
    interval.refuse("this interval gives over ten million records");
  return schedule;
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

NamedLine read_section(const Setting& setting, std::size_t number) {
  setting.allow({"name", "points"});
  NamedLine line{setting["name"] ? setting["name"].text() : std::to_string(number + 1)};
  for (const Setting& point : setting["points"].items())
    line.points.push_back({point.items(2)[0].number(), point.items(2)[1].number()});
  return line;
}

void read_samples(const Setting& top, Scenario& scenario) {
  const Setting output = top["output"];
  for (const Setting& item : output["gauges"] ? output["gauges"].items() : std::vector<Setting>()) {
    const Gauge& gauge =
        scenario.gauges.emplace_back(read_gauge(item, scenario.grid, scenario.gauges.size()));
    if (scenario.bed && !top["initial"]["no_data_bed"] &&
        std::isnan(scenario.bed({gauge.cell, {1, 1}})[0]))
      item.refuse(fmt::format("the gauge '{}' lies in a cell outside the domain", gauge.name));
  }
  for (const Setting& item :
       output["sections"] ? output["sections"].items() : std::vector<Setting>())
    scenario.sections.push_back(read_section(item, scenario.sections.size()));
  constexpr double usual_samples = 100;
  if (!scenario.gauges.empty() || !scenario.sections.empty())
    scenario.samples =
        read_schedule(output["gauge_interval"], scenario.timeline.duration, usual_samples);
}

/// Those of `names` that a list holds, in their own order.
std::vector<std::string> chosen(const Setting& list, std::vector<std::string> names) {
  std::vector<std::string> given;
  for (const Setting& item : list.items()) given.push_back(names[item.choice(names)]);
  std::erase_if(names,
                [&](const std::string& name) { return std::ranges::count(given, name) == 0; });
  return names;
}

void read_output(const Setting& output, Scenario& scenario) {
  output.allow({"interval", "fields", "compress", "max_depth", "maps", "flood_depth", "picture",
                "gauges", "sections", "gauge_interval"});
  scenario.records = read_schedule(output["interval"], scenario.timeline.duration, 1);
  std::vector<std::string> fields = field_names(scenario.problem.equation);
  scenario.fields = output["fields"] ? chosen(output["fields"], fields) : fields;
  scenario.compress = output["compress"] && output["compress"].flag();
  if (output["flood_depth"]) scenario.flood_depth = output["flood_depth"].positive();
  if (output["maps"]) scenario.geotiffs = chosen(output["maps"], map_names());
  scenario.maps = scenario.geotiffs;
  const auto keep = [&](const std::string& map) {
    if (!scenario.keeps(map)) scenario.maps.push_back(map);
  };
  if (scenario.keeps("infiltration") && !scenario.ground.contains("conductivity"))
    output["maps"].refuse("a map of infiltration needs the table 'infiltration'");
  // A later run goes on from these.
  if (scenario.ground.contains("conductivity")) keep("infiltration");
  if (scenario.keeps("max_level") || (output["max_depth"] && output["max_depth"].flag()))
    keep("max_depth");
  if (scenario.keeps("max_depth")) fields.emplace_back("max_depth");
  if (scenario.problem.equation == Equation::shallow_water) fields.emplace_back("flood");
  if (output["picture"]) scenario.picture = fields[output["picture"].choice(fields)];
  if (scenario.picture == "flood") keep("max_depth");
  for (const std::string& map : map_names()) {
    if (!scenario.keeps(map)) scenario.initial.erase(map);
  }
}

}  // namespace

std::vector<std::string> map_names() {
  return {"max_depth", "max_level", "max_speed", "max_hazard", "arrival_time", "infiltration"};
}

bool Scenario::keeps(const std::string& map) const { return std::ranges::count(maps, map) > 0; }

std::int64_t Schedule::size() const {
  // A time that is the end but for rounding does not count twice.
  constexpr double slack = 1 - 1e-9;
  return interval == 0 ? 0 : static_cast<std::int64_t>(std::ceil(end / interval * slack)) + 1;
}

double Schedule::at(std::int64_t number) const {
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
             "courant", "gravity", "gamma", "manning", "rain", "dry_depth", "start_time", "domain",
             "openings", "sources", "infiltration"});
  Scenario scenario{read_problem(top)};
  scenario.files = {path};
  scenario.timeline.duration = top["end_time"].positive();
  if (top["start_time"]) scenario.timeline.date = top["start_time"].date();
  read_initial_state(top, scenario);
  scenario.problem.size = {scenario.grid.size[x_axis], scenario.grid.size[y_axis]};
  scenario.problem.origin = {scenario.grid.origin[x_axis], scenario.grid.origin[y_axis]};
  read_inflows(top, scenario);
  read_ground_and_rain(top, scenario);
  read_output(top["output"], scenario);
  read_samples(top, scenario);
  return scenario;
}

}  // namespace frit::sim
