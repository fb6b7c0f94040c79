// Where water or gas comes in and goes out: the sides, their openings, and sources.
#include "scenario.hpp"

namespace frit::sim {
namespace {

Series series_for(const Setting& setting, Quantity quantity, bool may_be_negative,
                  Scenario& scenario) {
  Series series = read_series(setting, quantity, scenario.timeline, may_be_negative);
  if (!series.times.empty()) scenario.files.push_back(file_in(setting).path());
  return series;
}

Setting setting_of(const Setting& boundary, int axis, int end) {
  if (!boundary.is_table()) return boundary;
  const Setting own = boundary[std::string(side_name(axis, end))];
  return own ? own : boundary[axis == x_axis ? "x" : "y"];
}

Boundary::Kind kind_in(const Setting& setting) {
  return static_cast<Boundary::Kind>(
      (setting.is_table() ? setting["kind"] : setting)
          .choice({"wall", "periodic", "outflow", "inflow", "drain", "outfall"}));
}

Side side_in(const Setting& opening) {
  return static_cast<Side>(opening["side"].choice({"west", "east", "south", "north"}));
}

/// `keys` are those that the table may have beside a boundary's.
Boundary read_side(const Setting& setting, std::vector<std::string> keys, Scenario& scenario) {
  Boundary side;
  if (!setting) return side;
  const bool is_water = scenario.problem.equation == Equation::shallow_water;
  std::vector<std::string> fields = field_names(scenario.problem.equation);
  if (is_water) fields.insert(fields.end(), {"surface", "discharge"});
  if (setting.is_table()) {
    keys.insert(keys.end(), fields.begin(), fields.end());
    keys.insert(keys.end(), {"kind", "slope"});
    setting.allow(keys);
  }
  side.kind = kind_in(setting);
  if (setting["slope"]) side.slope = setting["slope"].positive();
  for (const std::string& field : fields) {
    const Quantity quantity = !is_water                        ? Quantity::other
                              : field == "discharge"           ? Quantity::discharge
                              : field == "hu" || field == "hv" ? Quantity::discharge_per_width
                                                               : Quantity::length;
    if (setting[field])
      side.values[field] = series_for(setting[field], quantity, field != fields[0], scenario);
  }
  if (side.kind == Boundary::Kind::inflow && side.values.empty())
    setting.refuse(
        fmt::format("an inflow needs values, as in {{ kind = \"inflow\", {} = 1.0 }}", fields[0]));
  return side;
}

}  // namespace

Sides open_sides(const Setting& top) {
  Sides open{};
  for (const int axis : {y_axis, x_axis}) {
    for (const int end : {0, 1}) {
      const Setting side = setting_of(top["boundary"], axis, end);
      open.at(axis).at(end) = side && kind_in(side) != Boundary::Kind::wall;
    }
  }
  for (const Setting& item : top["openings"] ? top["openings"].items() : std::vector<Setting>())
    open.at(axis_of(side_in(item))).at(end_of(side_in(item))) = true;
  return open;
}

void read_inflows(const Setting& top, Scenario& scenario) {
  Problem& problem = scenario.problem;
  const Setting table = top["boundary"];
  if (table.is_table()) table.allow({"x", "y", "west", "east", "south", "north"});
  const auto side = [&](int axis, int end) {
    return read_side(setting_of(table, axis, end), {}, scenario);
  };
  problem.west = side(x_axis, 0);
  problem.east = side(x_axis, 1);
  problem.south = side(y_axis, 0);
  problem.north = side(y_axis, 1);
  for (const Setting& item : top["openings"] ? top["openings"].items() : std::vector<Setting>()) {
    Boundary boundary = read_side(item, {"side", "from", "to"}, scenario);
    problem.openings.push_back(
        {side_in(item), item["from"].number(), item["to"].number(), std::move(boundary)});
  }
  for (const Setting& item : top["sources"] ? top["sources"].items() : std::vector<Setting>()) {
    item.allow({"x", "y", "discharge"});
    problem.sources.push_back(
        {item["x"].number(), item["y"].number(),
         series_for(item["discharge"], Quantity::discharge, false, scenario)});
  }
}

}  // namespace frit::sim
