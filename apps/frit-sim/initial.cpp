// The initial state is a preset or a file of fields, and any field may be given beside that.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "layers.hpp"
#include "scenario.hpp"

namespace frit::sim {
namespace {

bool names_file(const Setting& setting) { return setting.is_text() || setting.is_table(); }

std::map<std::string, Layer> open_layers(const Setting& initial,
                                         const std::vector<std::string>& fields) {
  std::map<std::string, Layer> layers;
  if (const Setting file = initial["file"]) {
    const Rasters rasters = open_rasters(file.path());
    if (rasters.contains(""))
      file.refuse(fmt::format("this file has one array; say which field it is, as in {} = \"{}\"",
                              fields[0], file.text()));
    for (const std::string& field : fields) {
      if (const auto raster = find_raster(rasters, field))
        layers[field] = {file, field, raster, rasters};
    }
    for (const auto& [name, raster] : rasters) {
      if (raster && std::ranges::count(fields, normalized(name), normalized) == 0 &&
          std::ranges::count(map_names(), name) == 0 && name != "in_domain") {
        fmt::print(stderr, "frit: '{}' in {} is not used, since it is none of {}\n", name,
                   file.text(), fmt::join(fields, ", "));
      }
    }
  }
  for (const std::string& field : fields) {
    if (initial[field]) layers.erase(field);
    if (names_file(initial[field])) layers[field] = Layer::open(initial[field], field);
  }
  return layers;
}

Plane filled(const Plane& plane, double filler) {
  return [=](const Block& block) {
    std::vector<double> values = plane(block);
    std::ranges::replace_if(
        values, [](double value) { return std::isnan(value); }, filler);
    return values;
  };
}

/// Turns layers into fields on the scenario's grid.
class StateReader {
 public:
  StateReader(const Setting& top, Scenario& scenario) : top_(top), scenario_(scenario) {}

  /// Where water has no data there is none, and a gas must have data everywhere.
  [[nodiscard]] Plane fluid(const Layer& layer) const {
    const bool is_water = scenario_.problem.equation == Equation::shallow_water;
    const auto lacks_value = [](double value) {
      return std::isnan(value) ? "where it needs one" : "";
    };
    const bool is_level = layer.field == "surface";
    const Plane plane = scaled(
        layer, is_water ? scale_of(layer) : 1, is_level ? Resampling::smooth : Resampling::mean,
        is_water && layer.raster->marks_gaps ? Layer::Objection() : lacks_value);
    return is_water ? filled(plane, is_level ? -INFINITY : 0) : plane;
  }

  /// Cells of the bed without data are outside the domain.
  void read_bed(const Layer& layer) const {
    const double scale = scale_of(layer);
    const auto is_marker_like = [scale](double height) {
      return std::abs(scale) > 0.3 && (height == -9999 || std::abs(height) >= 32767)
                 ? "which looks like a marker of no data that the file does not declare"
                 : "";
    };
    scenario_.bed = scaled(layer, scale, Resampling::smooth, is_marker_like);
    scenario_.initial["bed"] = filled(scenario_.bed, top_["initial"]["no_data_bed"].number_or(NAN));
    if (const std::optional<Layer> domain = layer.companion("in_domain")) mask_with(*domain);
  }

  /// A cell stays in the domain if half of it or more is covered by values other than 0.
  void mask_with(const Layer& layer) const {
    const Plane own = filled(
        layer.converted(layer.raster->last(), [](double value) { return value != 0 ? 1 : 0; }), 0);
    if (!scenario_.bed) scenario_.bed = scenario_.initial["bed"] = uniform(0);
    scenario_.bed =
        combined(scenario_.bed, layer.on(scenario_.grid, top_["grid"], own, Resampling::mean),
                 [](double height, double share) { return share >= 0.5 ? height : NAN; });
  }

  /// A run that takes its water or gas from an earlier output goes on from there.
  void go_on_from(const Layer& mass) const {
    const std::optional<TimeUnit> unit = parse_time_unit(mass.raster->time_unit);
    const bool has_clock =
        mass.raster->is_own && unit && unit->since && !mass.raster->times.empty();
    const double earlier = has_clock ? mass.raster->times.back() * unit->seconds : 0;
    Timeline& timeline = scenario_.timeline;
    timeline.start = earlier;
    if (has_clock && unit->since->utc() != 0) {
      if (!timeline.date) timeline.date = unit->since;
      timeline.start += unit->since->utc() - timeline.date->utc();
    }
    for (const std::string& name : map_names()) {
      const std::optional<Layer> map = mass.companion(name);
      if (!map || name == "max_level") continue;
      if (name == "arrival_time") {
        const Plane times =
            map->converted(map->raster->last(), [earlier](double time) { return time - earlier; });
        scenario_.initial[name] = map->on(scenario_.grid, top_["grid"], times, Resampling::mean);
      } else {
        const double scale = name == "max_depth" ? scale_of(*map) : 1;
        scenario_.initial[name] = filled(scaled(*map, scale, Resampling::mean, {}), 0);
      }
    }
  }

 private:
  /// What turns a raster of water or ground into SI units.
  [[nodiscard]] double scale_of(const Layer& layer) const {
    if (layer.field == "hu" || layer.field == "hv")
      return layer.scale(Quantity::discharge_per_width);
    const Raster& raster = *layer.raster;
    if (raster.unit.empty() && !layer.setting["unit"] && raster.grid &&
        systems_differ(raster.grid->system, scenario_.grid.system)) {
      const std::string plane = SystemUnits(raster.grid->system).plane;
      if (metres_in(plane).value_or(1) != 1) {
        layer.setting.refuse(fmt::format(
            R"(the coordinates of '{0}' are in {1}, and its heights name no unit; give it, as in {0} = {{ file = "{2}", unit = "ft" }})",
            layer.field, plane, file_in(layer.setting).text()));
      }
    }
    const double scale = layer.scale(Quantity::length);
    return raster.points_down && (layer.field == "bed" || layer.field == "surface") ? -scale
                                                                                    : scale;
  }

  [[nodiscard]] Plane scaled(const Layer& layer, double scale, Resampling method,
                             const Layer::Objection& objection) const {
    const Plane own = layer.converted(
        layer.raster->last(), [scale](double value) { return value * scale; }, objection);
    return layer.on(scenario_.grid, top_["grid"], own, method);
  }

  const Setting& top_;
  Scenario& scenario_;
};

}  // namespace

void read_initial_state(const Setting& top, Scenario& scenario) {
  const Setting initial = top["initial"];
  if (!initial.is_table())
    initial.refuse("'initial' must be a table with a preset, a file or fields");
  std::vector<std::string> fields = field_names(scenario.problem.equation);
  if (scenario.problem.equation == Equation::shallow_water)
    fields.insert(fields.end(), {"bed", "surface"});
  std::vector<std::string> keys =
      initial["preset"] ? preset_parameters(initial["preset"]) : std::vector<std::string>();
  keys.insert(keys.end(), {"preset", "file", "no_data_bed"});
  keys.insert(keys.end(), fields.begin(), fields.end());
  initial.allow(keys);
  if (initial["preset"] && initial["file"])
    initial["file"].refuse("give a preset or a file, not both");
  if (initial["h"] && initial["surface"]) initial["surface"].refuse("give h or surface, not both");

  const std::map<std::string, Layer> layers = open_layers(initial, fields);
  scenario.grid = read_grid(top["grid"], layers, open_sides(top));
  const StateReader reader(top, scenario);
  Planes& planes = scenario.initial;
  if (initial["preset"]) planes = preset_fields(initial, scenario.problem, scenario.grid);
  for (const std::string& field : fields) {
    if (layers.contains(field)) {
      scenario.files.push_back(file_in(layers.at(field).setting).path());
      if (field == "bed") {
        reader.read_bed(layers.at(field));
      } else {
        planes[field] = reader.fluid(layers.at(field));
      }
    } else if (initial[field]) {
      planes[field] = uniform(initial[field].number());
    }
  }
  if (!scenario.bed && planes.contains("bed")) scenario.bed = planes.at("bed");
  if (const Setting domain = top["domain"]) {
    require_kp07(scenario.problem, "a domain");
    reader.mask_with(Layer::open(domain, "domain"));
    scenario.files.push_back(file_in(domain).path());
  }
  if (layers.contains(fields[0]) && !initial["surface"]) reader.go_on_from(layers.at(fields[0]));
  const auto surface = planes.extract("surface");
  if (!surface || (planes.contains("h") && !initial["surface"])) return;
  planes["h"] = combined(surface.mapped(), planes.contains("bed") ? planes.at("bed") : uniform(0),
                         [](double level, double bed) { return std::max(0.0, level - bed); });
}

}  // namespace frit::sim
