// What acts on every cell: friction, infiltration and rain.
#include <cmath>

#include "layers.hpp"
#include "scenario.hpp"

namespace frit::sim {
namespace {

/// A property of the ground. A value above `most` was meant as something else.
struct Property {
  std::string name;
  Quantity quantity;
  double most;
  std::string advice;
};

double checked_number(const Setting& setting, const Property& property) {
  const double value = setting.number();
  if (value < 0 || value > property.most)
    setting.refuse(fmt::format("'{}' must be from 0 to {}; {}", setting.name(), property.most,
                               property.advice));
  return value;
}

/// A raster of classes, each of which a table gives a value. It is looked up before it is
/// resampled.
Plane by_class(const Layer& layer, const Property& property) {
  const Setting table = layer.setting["classes"];
  if (layer.setting["unit"])
    layer.setting["unit"].refuse("the values of classes are in SI, and take no unit");
  std::map<double, double> values;
  for (const std::string& key : table.keys()) {
    const std::optional<double> code = parse_number(key);
    if (!code || !std::isfinite(*code))
      table[key].refuse(fmt::format("the class '{}' must be a number of the raster", key));
    if (!values.emplace(*code, checked_number(table[key], property)).second)
      table[key].refuse(fmt::format("the class {} is given twice", *code));
  }
  return layer.converted(
      layer.raster->last(), [values](double code) { return values.at(code); },
      [values](double code) {
        return std::isnan(code) || values.contains(code) ? "" : "which is none of its classes";
      });
}

Plane read_property(const Setting& top, const Setting& setting, const Property& property,
                    Scenario& scenario) {
  if (!setting.is_text() && !setting.is_table()) return uniform(checked_number(setting, property));
  const Layer layer = Layer::open(setting, property.name, {"classes"});
  scenario.files.push_back(file_in(setting).path());
  if (setting["classes"])
    return layer.on(scenario.grid, top["grid"], by_class(layer, property), Resampling::mean);
  const double scale = layer.scale(property.quantity);
  const auto is_too_large = [=](double value) {
    return value * scale > property.most
               ? fmt::format("which is above {}; {}", property.most, property.advice)
               : "";
  };
  const Plane own = layer.converted(
      layer.raster->last(), [scale](double value) { return value * scale; }, is_too_large);
  return layer.on(scenario.grid, top["grid"], own, Resampling::mean);
}

/// The times of a layer's records, by the solver's clock.
std::vector<double> times_of(const Layer& layer, const Timeline& timeline) {
  const Raster& raster = *layer.raster;
  const std::optional<TimeUnit> unit = parse_time_unit(raster.time_unit);
  if (!unit || raster.time_unit.empty() || raster.times.empty()) {
    layer.setting.refuse(fmt::format(
        "the records of rain need times in a unit such as 'hours since 2024-03-01', but have '{}'",
        raster.time_unit));
  }
  // Without a start_time, time 0 is the start of 1970, as it is in the output.
  if (unit->since && unit->since->utc() != 0 && !timeline.date)
    layer.setting.refuse("the times of the rain are dates, so the scenario needs a start_time");
  const double zero = unit->since ? unit->since->utc() - timeline.date.value_or(Date()).utc() : 0;
  std::vector<double> times;
  for (const double time : raster.times) {
    times.push_back(time * unit->seconds + zero - timeline.start);
    if (times.size() > 1 && !(times.back() > times.end()[-2]))
      layer.setting.refuse(fmt::format(
          "the time of record {} of the rain is not after that before it", times.size() - 1));
  }
  if (timeline.starts_late(times.front()) || timeline.ends_early(times.back())) {
    layer.setting.refuse(fmt::format("the rain runs from {} to {}, but the run from {} to {}",
                                     timeline.describe(times.front()),
                                     timeline.describe(times.back()), timeline.describe(0),
                                     timeline.describe(timeline.duration)));
  }
  timeline.fit(times);
  return times;
}

void read_rain(const Setting& top, Scenario& scenario) {
  const Setting setting = top["rain"];
  const bool has_file = setting.is_text() || setting.is_table();
  if (has_file) scenario.files.push_back(file_in(setting).path());
  if (!has_file || !is_netcdf(start_of(file_in(setting).path()))) {
    scenario.problem.rain = read_series(setting, Quantity::rate, scenario.timeline, false);
    return;
  }
  Layer layer = Layer::open(setting, "rain");
  // A datum moves a place by far less than a cell of rain.
  if (layer.raster->rough_system) {
    Raster placed = *layer.raster;
    placed.grid->system = *placed.rough_system;
    layer.raster = std::make_shared<Raster>(placed);
  }
  const double scale = layer.scale(Quantity::rate);
  scenario.problem.rain_maps.times = times_of(layer, scenario.timeline);
  scenario.rain_map = [layer, scale, grid = scenario.grid,
                       table = top["grid"]](std::size_t number) {
    const auto is_too_heavy = [=](double rate) {
      return rate * scale > heaviest_rain
                 ? fmt::format("in record {}, which is beyond all records of rain; give its unit",
                               number)
                 : "";
    };
    // Packing and interpolation leave rain a little below 0.
    const auto convert = [scale](double rate) {
      return rate * scale < 0 && rate * scale > -1e-10 ? 0 : rate * scale;
    };
    return layer.on(grid, table,
                    layer.converted(layer.raster->record(number), convert, is_too_heavy),
                    Resampling::mean);
  };
}

}  // namespace

void read_ground_and_rain(const Setting& top, Scenario& scenario) {
  if (const Setting manning = top["manning"]; manning.is_text() || manning.is_table()) {
    const Property roughness{"manning", Quantity::other, 10, "land cover needs its 'classes'"};
    scenario.ground["manning"] = read_property(top, manning, roughness, scenario);
  } else {
    scenario.problem.manning = manning.number_or(0);
  }
  if (const Setting soil = top["infiltration"]) {
    soil.allow({"conductivity", "suction", "moisture_deficit"});
    for (const Property& property :
         {Property{"conductivity", Quantity::rate, 0.01, "it is in metres a second"},
          Property{"suction", Quantity::length, 4, "it is in metres"},
          Property{"moisture_deficit", Quantity::other, 1, "it is a share of the soil's volume"}})
      scenario.ground[property.name] = read_property(top, soil[property.name], property, scenario);
  }
  if (top["rain"]) read_rain(top, scenario);
}

}  // namespace frit::sim
