// The initial state is a preset or a file of fields, and any field may be given beside that.
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "rasters.hpp"

namespace frit::sim {
namespace {

struct Loaded {
  Setting setting;
  std::shared_ptr<const Raster> raster;
};

std::shared_ptr<const Raster> find(const Rasters& rasters, const std::string& name) {
  for (const auto& [other, raster] : rasters) {
    if (normalized(other) != normalized(name)) continue;
    if (!raster) reject("the array '{}' must have two axes, y and x", other);
    return raster;
  }
  return nullptr;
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
      if (const auto raster = find(rasters, field)) loaded[field] = {file, raster};
    }
    for (const auto& [name, raster] : rasters) {
      if (raster && std::ranges::count(fields, normalized(name), normalized) == 0 &&
          name != "max_depth") {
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
    loaded[field] = {initial[field], raster};
  }
  return loaded;
}

/// What the scenario leaves out comes from a raster, and every raster must agree with the result.
Grid read_grid(const Setting& table, const std::map<std::string, Loaded>& loaded) {
  table.allow({"cells", "size", "origin"});
  Grid grid;
  for (const auto& [field, source] : loaded) {
    if (grid.size[0] == 0) grid = source.raster->grid.value_or(Grid{source.raster->cells});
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
    for (int axis = 0; raster.grid && axis < 2; ++axis) {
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

/// Where water has no data there is none. Any other gap must be filled by the scenario.
Source source_of(const std::string& field, const Loaded& loaded, const Setting& initial) {
  const Raster& raster = *loaded.raster;
  const std::int64_t width = raster.cells[x_axis];
  const bool has_marker = raster.marks_gaps;
  const double filler = field == "bed"                     ? initial["no_data_bed"].number_or(NAN)
                        : field == "surface" && has_marker ? -INFINITY
                        : field[0] == 'h' && has_marker    ? 0
                                                           : NAN;
  const auto gap =
      std::ranges::find_if(raster.values, [](double value) { return std::isnan(value); });
  if (gap != raster.values.end() && std::isnan(filler)) {
    const std::int64_t place = gap - raster.values.begin();
    loaded.setting.refuse(fmt::format(
        "'{}' has no value in cell x = {}, y = {}{}", field, place % width, place / width,
        field == "bed" ? "; set initial.no_data_bed to the height of such cells" : ""));
  }
  return [raster = loaded.raster, width, filler](std::int64_t y, std::int64_t x) {
    const double value = raster->values[y * width + x];
    return std::isnan(value) ? filler : value;
  };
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
      sources[field] = source_of(field, loaded.at(field), initial);
    } else if (initial[field]) {
      sources[field] = [value = initial[field].number()](std::int64_t, std::int64_t) {
        return value;
      };
    }
  }
  const auto surface = sources.extract("surface");
  if (!surface || (sources.contains("h") && !initial["surface"])) return;
  const Source bed = sources.contains("bed") ? sources.at("bed") : nullptr;
  sources["h"] = [level = surface.mapped(), bed](std::int64_t y, std::int64_t x) {
    return std::max(level(y, x) - (bed ? bed(y, x) : 0), 0.0);
  };
}

}  // namespace frit::sim
