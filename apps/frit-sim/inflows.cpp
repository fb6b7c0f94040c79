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
  side.kind = static_cast<Boundary::Kind>(
      (setting.is_table() ? setting["kind"] : setting)
          .choice({"wall", "periodic", "outflow", "inflow", "drain", "outfall"}));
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

void read_inflows(const Setting& top, Scenario& scenario) {
  Problem& problem = scenario.problem;
  const Setting table = top["boundary"];
  if (table.is_table()) table.allow({"x", "y", "west", "east", "south", "north"});
  const auto side = [&](const std::string& name, const std::string& axis) {
    return read_side(!table.is_table() ? table
                     : table[name]     ? table[name]
                                       : table[axis],
                     {}, scenario);
  };
  problem.west = side("west", "x");
  problem.east = side("east", "x");
  problem.south = side("south", "y");
  problem.north = side("north", "y");
  for (const Setting& item : top["openings"] ? top["openings"].items() : std::vector<Setting>()) {
    Boundary boundary = read_side(item, {"side", "from", "to"}, scenario);
    problem.openings.push_back(
        {static_cast<Side>(item["side"].choice({"west", "east", "south", "north"})),
         item["from"].number(), item["to"].number(), std::move(boundary)});
  }
  for (const Setting& item : top["sources"] ? top["sources"].items() : std::vector<Setting>()) {
    item.allow({"x", "y", "discharge"});
    problem.sources.push_back(
        {item["x"].number(), item["y"].number(),
         series_for(item["discharge"], Quantity::discharge, false, scenario)});
  }
}

}  // namespace frit::sim
