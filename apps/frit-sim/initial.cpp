// The initial state is a preset or a file of fields, and any field may be given beside that.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "rasters.hpp"
#include "units.hpp"

namespace frit::sim {
namespace {

struct Loaded {
  Setting setting;
  std::shared_ptr<const Raster> raster;
  /// What an output of frit sim has beside the field, if anything.
  std::shared_ptr<const Raster> domain, max_depth;
};

std::shared_ptr<const Raster> find(const Rasters& rasters, const std::string& name) {
  for (const auto& [other, raster] : rasters) {
    if (normalized(other) != normalized(name)) continue;
    if (!raster) reject("the array '{}' must have two axes, y and x", other);
    return raster;
  }
  return nullptr;
}

Loaded with_companions(const Setting& setting, std::shared_ptr<const Raster> raster,
                       const Rasters& rasters) {
  const auto beside = [&](const std::string& name) {
    const auto other = rasters.contains(name) ? rasters.at(name) : nullptr;
    return other && other != raster && other->cells == raster->cells ? other : nullptr;
  };
  return {setting, raster, beside("in_domain"), beside("max_depth")};
}

std::map<std::string, Loaded> load_files(const Setting& initial,
                                         const std::vector<std::string>& fields) {
  std::map<std::string, Loaded> loaded;
  if (const Setting file = initial["file"]) {
    const Rasters rasters = read_rasters(file.path());
    if (rasters.contains(""))
      file.refuse(fmt::format("this file has one array; say which field it is, as in {} = \"{}\"",
                              fields[0], file.text()));
    for (const std::string& field : fields) {
      if (const auto raster = find(rasters, field))
        loaded[field] = with_companions(file, raster, rasters);
    }
    for (const auto& [name, raster] : rasters) {
      if (raster && std::ranges::count(fields, normalized(name), normalized) == 0 &&
          name != "max_depth" && name != "in_domain") {
        fmt::print(stderr, "frit: '{}' in {} is not used, since it is none of {}\n", name,
                   file.text(), fmt::join(fields, ", "));
      }
    }
  }
  for (const std::string& field : fields) {
    if (initial[field]) loaded.erase(field);
    if (!initial[field].is_text()) continue;
    Rasters rasters = read_rasters(initial[field].path());
    auto raster = find(rasters, field);
    std::erase_if(rasters, [](const auto& entry) { return !entry.second; });
    if (!raster && rasters.size() == 1) raster = rasters.begin()->second;
    if (!raster)
      initial[field].refuse(
          fmt::format("the file must have one 2-D array, or one named '{}'", field));
    loaded[field] = with_companions(initial[field], raster, rasters);
  }
  return loaded;
}

/// Where a raster lies. Coordinates that may not be metres count only if grid.size bears them out.
std::optional<Grid> place_of(const Loaded& source, const Setting& table) {
  const Raster& raster = *source.raster;
  if (raster.doubt.empty() || !raster.grid) return raster.grid;
  if (!table["size"]) return std::nullopt;
  const double width = table["size"].items(2)[0].positive();
  const bool agrees =
      std::abs(width - raster.grid->size[x_axis]) < raster.grid->spacing(x_axis) / 4;
  return agrees ? raster.grid : std::nullopt;
}

/// What the scenario leaves out comes from a raster, and every raster must agree with the result.
Grid read_grid(const Setting& table, const std::map<std::string, Loaded>& loaded) {
  table.allow({"cells", "size", "origin"});
  Grid grid;
  for (const auto& [field, source] : loaded) {
    if (grid.size[0] == 0) grid = place_of(source, table).value_or(Grid{source.raster->cells});
  }
  for (const auto& [field, source] : loaded) {
    if (source.raster->doubt.empty() || table["size"] || grid.size[0] != 0) continue;
    source.setting.refuse(fmt::format(
        "the cells of {} need a size in metres, but {}; reproject it with gdalwarp, or give "
        "grid.size. Heights that name no unit are read as metres",
        source.setting.text(), source.raster->doubt));
  }
  for (const int axis : {y_axis, x_axis}) {
    const auto item = [&](const char* key) { return table[key].items(2)[1 - axis]; };
    if (table["cells"] || grid.cells.at(axis) == 0) grid.cells.at(axis) = item("cells").count();
    if (table["size"] || grid.size.at(axis) == 0) grid.size.at(axis) = item("size").positive();
    if (table["origin"]) grid.origin.at(axis) = item("origin").number();
  }
  constexpr std::int64_t most_cells = 500'000'000;  // a field in f64 fits a NetCDF record
  if (grid.cells[0] * grid.cells[1] > most_cells)
    table.refuse("a grid has at most 500 million cells");
  for (const auto& [field, source] : loaded) {
    const Raster& raster = *source.raster;
    if (raster.cells != grid.cells) {
      source.setting.refuse(fmt::format(
          "'{}' has {} cells along x and {} along y, but the grid has {} and {}; arrays are [y, x]",
          field, raster.cells[1], raster.cells[0], grid.cells[1], grid.cells[0]));
    }
    for (int axis = 0; place_of(source, table) && axis < 2; ++axis) {
      const double start = raster.grid->origin.at(axis), size = raster.grid->size.at(axis);
      if (std::abs(start - grid.origin.at(axis)) + std::abs(size - grid.size.at(axis)) <
          grid.spacing(axis) / 4)
        continue;
      source.setting.refuse(
          fmt::format("'{}' runs from {} to {} along {}, but the grid from {} to {}", field, start,
                      start + size, axis == x_axis ? "x" : "y", grid.origin.at(axis),
                      grid.origin.at(axis) + grid.size.at(axis)));
    }
  }
  return grid;
}

/// What turns a raster of water or ground into SI units.
double scale_of(const std::string& field, const Loaded& loaded) {
  const Raster& raster = *loaded.raster;
  const bool is_discharge = field == "hu" || field == "hv";
  const std::optional<double> scale =
      is_discharge ? square_metres_a_second_in(raster.unit) : metres_in(raster.unit);
  if (!scale) {
    loaded.setting.refuse(fmt::format("'{}' has the unit '{}', which frit cannot convert to {}",
                                      field, raster.unit, is_discharge ? "m2 s-1" : "metres"));
  }
  return raster.points_down && (field == "bed" || field == "surface") ? -*scale : *scale;
}

void refuse_cell_if(const Loaded& loaded, bool (*is_wrong)(double), const std::string& what,
                    std::string_view advice = "") {
  const Raster& raster = *loaded.raster;
  const auto found = std::ranges::find_if(raster.values, is_wrong);
  if (found == raster.values.end()) return;
  const std::int64_t place = found - raster.values.begin(), width = raster.cells[x_axis];
  loaded.setting.refuse(fmt::format("{} {} in cell x = {}, y = {}{}", what,
                                    std::isnan(*found) ? "no value" : fmt::format("{:g}", *found),
                                    place % width, place / width, advice));
}

Source source_of(const Loaded& loaded, double scale, double filler) {
  return [raster = loaded.raster, scale, filler](std::int64_t y, std::int64_t x) {
    const double value = raster->values[y * raster->cells[x_axis] + x];
    return std::isnan(value) ? filler : value * scale;
  };
}

/// Where water has no data there is none, and a gas must have data everywhere.
Source fluid_source(const std::string& field, const Loaded& loaded, Equation equation) {
  const bool is_water = equation == Equation::shallow_water;
  if (!is_water || !loaded.raster->marks_gaps) {
    refuse_cell_if(
        loaded, [](double value) { return std::isnan(value); }, fmt::format("'{}' has", field));
  }
  return source_of(loaded, is_water ? scale_of(field, loaded) : 1,
                   field == "surface" ? -INFINITY : 0);
}

/// Cells of the bed without data are outside the domain.
void read_bed(const Loaded& loaded, const Setting& initial, Scenario& scenario) {
  const double scale = scale_of("bed", loaded);
  if (std::abs(scale) > 0.3) {
    refuse_cell_if(
        loaded, [](double height) { return height == -9999 || std::abs(height) >= 32767; },
        "'bed' is", ", which looks like a marker of no data that the file does not declare");
  }
  scenario.initial["bed"] = source_of(loaded, scale, initial["no_data_bed"].number_or(NAN));
  scenario.bed = [bed = source_of(loaded, scale, NAN), domain = loaded.domain](std::int64_t y,
                                                                               std::int64_t x) {
    return domain && domain->values[y * domain->cells[x_axis] + x] == 0 ? NAN : bed(y, x);
  };
}

/// A run that takes its water or gas from an earlier output goes on from there.
void go_on_from(const Loaded& mass, Scenario& scenario) {
  scenario.start_time = mass.raster->time;
  if (!mass.max_depth) return;
  const Loaded deepest{mass.setting, mass.max_depth};
  scenario.initial["max_depth"] = source_of(deepest, scale_of("max_depth", deepest), 0);
}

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

  const std::map<std::string, Loaded> loaded = load_files(initial, fields);
  scenario.grid = read_grid(top["grid"], loaded);
  Sources& sources = scenario.initial;
  if (initial["preset"]) sources = preset_sources(initial, scenario.problem, scenario.grid);
  for (const std::string& field : fields) {
    if (loaded.contains(field)) {
      scenario.files.push_back(loaded.at(field).setting.path());
      if (field == "bed") {
        read_bed(loaded.at(field), initial, scenario);
      } else {
        sources[field] = fluid_source(field, loaded.at(field), scenario.problem.equation);
      }
    } else if (initial[field]) {
      sources[field] = [value = initial[field].number()](std::int64_t, std::int64_t) {
        return value;
      };
    }
  }
  if (!scenario.bed && sources.contains("bed")) scenario.bed = sources.at("bed");
  if (loaded.contains(fields[0]) && !initial["surface"]) go_on_from(loaded.at(fields[0]), scenario);
  const auto surface = sources.extract("surface");
  if (!surface || (sources.contains("h") && !initial["surface"])) return;
  const Source bed = sources.contains("bed") ? sources.at("bed") : nullptr;
  sources["h"] = [level = surface.mapped(), bed](std::int64_t y, std::int64_t x) {
    return std::max(0.0, level(y, x) - (bed ? bed(y, x) : 0));
  };
}

}  // namespace frit::sim
