#include "layers.hpp"

#include <fmt/ranges.h>

#include <cmath>

#include "series_input.hpp"

namespace frit::sim {
namespace {

bool has_system(const Raster& raster) { return raster.grid && !raster.grid->system.empty(); }

/// With a size alone, the table says how large a raster's own cells are.
bool overrides_size(const Setting& table) {
  return table["size"] && !table["cell_size"] && !table["crs"];
}

[[noreturn]] void refuse_doubt(const Layer& layer) {
  layer.setting.refuse(
      fmt::format("the cells of {} need a size in metres, but {}; give it a coordinate system, or "
                  "give grid.size. Heights "
                  "that name no unit are read as metres",
                  file_in(layer.setting).text(), layer.raster->doubt));
}

std::string read_system(const Setting& setting) {
  if (!setting) return "";
  const std::optional<std::string> system = system_named(setting.text());
  if (!system || !is_projected_in_metres(*system))
    setting.refuse(
        R"(grid.crs must be a projected coordinate system in metres, such as "EPSG:32617")");
  return *system;
}

/// The grid that a layer asks for, if it knows its place, and whether that is in another system.
std::pair<Grid, bool> grid_for(const Layer& layer, const Setting& table,
                               const std::string& system) {
  const Raster& raster = *layer.raster;
  if (has_system(raster) &&
      (systems_differ(raster.grid->system, system) ||
       (!overrides_size(table) && (!raster.doubt.empty() || is_distorted(*raster.grid)))))
    return {reprojected(*raster.grid, system.empty() ? utm_zone_of(*raster.grid) : system), true};
  // A system that the scenario gives also says that coordinates without a unit are metres.
  if (raster.doubt.starts_with("it names no unit") && !system.empty()) return {*raster.grid, false};
  if (!raster.doubt.empty() && !overrides_size(table)) refuse_doubt(layer);
  return {layer.place(table).value_or(Grid{raster.cells}), false};
}

/// The cells between a reprojected raster and the box around it have no data, and so would be a
/// wall before an open side.
Grid cut_to_open_sides(const Layer& layer, const Grid& box, const Sides& open) {
  const Block block = cells_within(*layer.raster->grid, box, open);
  if (2 * block.extent[y_axis] < box.cells[y_axis] ||
      2 * block.extent[x_axis] < box.cells[x_axis]) {
    layer.setting.refuse(
        fmt::format("{} lies so askew in {} that it does not reach the open sides; choose another "
                    "grid.crs, or a window with grid.cell_size, origin and size",
                    file_in(layer.setting).text(), name_of_system(box.system)));
  }
  return box.part(block);
}

void apply_table(const Setting& table, Grid& grid) {
  if (table["cells"] && table["cell_size"])
    table["cell_size"].refuse("give cells or cell_size, not both");
  for (const int axis : {y_axis, x_axis}) {
    const auto item = [&](const char* key) { return table[key].items(2)[1 - axis]; };
    const double end = grid.origin.at(axis) + grid.size.at(axis);
    if (table["origin"]) grid.origin.at(axis) = item("origin").number();
    if (table["cell_size"] && grid.size.at(axis) > 0)
      grid.size.at(axis) = end - grid.origin.at(axis);
    if (!table["cell_size"] && (table["cells"] || grid.cells.at(axis) == 0))
      grid.cells.at(axis) = item("cells").count();
    if (table["size"] || grid.size.at(axis) <= 0) grid.size.at(axis) = item("size").positive();
    if (!table["cell_size"]) continue;
    const double cell = table["cell_size"].positive();
    const double cells = std::clamp(std::round(grid.size.at(axis) / cell), 1.0, 1e9);
    grid.cells.at(axis) = std::llround(cells);
    grid.size.at(axis) = cells * cell;
  }
}

}  // namespace

std::shared_ptr<const Raster> find_raster(const Rasters& rasters, const std::string& name) {
  for (const auto& [other, raster] : rasters) {
    if (normalized(other) != normalized(name)) continue;
    if (!raster) reject("the array '{}' must have two axes, y and x", other);
    return raster;
  }
  return nullptr;
}

Layer Layer::open(const Setting& setting, const std::string& field,
                  std::vector<std::string> more_keys) {
  more_keys.insert(more_keys.end(), {"file", "variable", "unit"});
  if (setting.is_table()) setting.allow(more_keys);
  Layer layer{setting, field, nullptr, open_rasters(file_in(setting).path())};
  std::vector<std::string> names, over_time;
  for (const auto& [name, raster] : layer.others) {
    if (raster) names.push_back(name);
    if (raster && !raster->times.empty()) over_time.push_back(name);
  }
  if (names.empty())
    setting.refuse(fmt::format("the file must have one 2-D array, or one named '{}'", field));
  layer.raster = setting["variable"] ? layer.others.at(names[setting["variable"].choice(names)])
                                     : find_raster(layer.others, field);
  if (field == "rain" && !over_time.empty()) names = over_time;
  if (!layer.raster && names.size() > 1) {
    setting.refuse(fmt::format(
        R"(the file has the arrays {}; choose one, as in {{ file = "{}", variable = "{}" }})",
        fmt::join(names, ", "), file_in(setting).text(), names[0]));
  }
  if (!layer.raster) layer.raster = layer.others.at(names[0]);
  return layer;
}

std::optional<Grid> Layer::place(const Setting& grid) const {
  if (raster->doubt.empty() || !raster->grid) return raster->grid;
  if (!overrides_size(grid))
    return grid["crs"] && !has_system(*raster) ? raster->grid : std::nullopt;
  const double width = grid["size"].items(2)[0].positive();
  if (!(std::abs(width - raster->grid->size[x_axis]) < raster->grid->spacing(x_axis) / 4))
    return std::nullopt;
  return Grid{raster->cells, raster->grid->size, raster->grid->origin};
}

bool Layer::fits(const Grid& grid, const Setting& table) const {
  if (raster->cells != grid.cells ||
      (raster->grid && systems_differ(raster->grid->system, grid.system)))
    return false;
  const std::optional<Grid> own = place(table);
  const auto agrees = [&](int axis) {
    return std::abs(own->origin.at(axis) - grid.origin.at(axis)) +
               std::abs(own->size.at(axis) - grid.size.at(axis)) <
           grid.spacing(axis) / 4;
  };
  return !own || (agrees(y_axis) && agrees(x_axis));
}

void Layer::refuse_misfit(const Grid& grid, const Setting& table) const {
  const std::optional<Grid> own = place(table);
  const std::string_view advice =
      own ? "; to resample it, give grid.cell_size" : "; arrays are [y, x]";
  if (raster->cells != grid.cells || !own) {
    setting.refuse(
        fmt::format("'{}' has {} cells along x and {} along y, but the grid has {} and {}{}", field,
                    raster->cells[1], raster->cells[0], grid.cells[1], grid.cells[0], advice));
  }
  const auto span = [](const Grid& one) {
    return fmt::format("from {} to {} along y and from {} to {} along x", one.origin[0],
                       one.origin[0] + one.size[0], one.origin[1], one.origin[1] + one.size[1]);
  };
  setting.refuse(
      fmt::format("'{}' runs {}, but the grid {}{}", field, span(*own), span(grid), advice));
}

double Layer::scale(Quantity quantity) const {
  const std::string unit = setting["unit"] ? setting["unit"].text() : raster->unit;
  const std::optional<double> factor = in_si(quantity, unit);
  if (!factor) {
    setting.refuse(fmt::format("'{}' has the unit '{}', where one such as {} is needed", field,
                               unit, usual_units(quantity)));
  }
  return *factor;
}

std::optional<Layer> Layer::companion(const std::string& name) const {
  const auto other = others.contains(name) ? others.at(name) : nullptr;
  if (!other || other == raster || other->cells != raster->cells) return std::nullopt;
  return Layer{file_in(setting), name, other};
}

Plane Layer::converted(const Plane& values, const std::function<double(double)>& convert,
                       const Objection& objection) const {
  return [=, setting = setting, field = field](const Block& block) {
    std::vector<double> cells = values(block);
    for (std::int64_t i = 0; i < std::ssize(cells); ++i) {
      if (const std::string why = objection ? objection(cells[i]) : ""; !why.empty()) {
        setting.refuse(
            fmt::format("'{}' {} in cell x = {}, y = {}, {}", field,
                        std::isnan(cells[i]) ? "has no value" : fmt::format("is {:g}", cells[i]),
                        block.first[x_axis] + i % block.extent[x_axis],
                        block.first[y_axis] + i / block.extent[x_axis], why));
      }
      if (!std::isnan(cells[i])) cells[i] = convert(cells[i]);
    }
    return cells;
  };
}

Plane Layer::on(const Grid& grid, const Setting& table, const Plane& values,
                Resampling method) const {
  const bool reprojects = has_system(*raster) && systems_differ(raster->grid->system, grid.system);
  const std::optional<Grid> own = reprojects ? raster->grid : place(table);
  if (!own && !raster->doubt.empty() && !overrides_size(table)) {
    if (!has_system(*raster)) refuse_doubt(*this);
    setting.refuse(
        fmt::format("'{}' is in {}, but the grid has no coordinate system; give grid.crs", field,
                    name_of_system(raster->grid->system)));
  }
  if (fits(grid, table)) return values;
  if (!own) refuse_misfit(grid, table);
  if (raster->rough_system && !has_system(*raster) && !grid.system.empty() && field != "bed") {
    setting.refuse(
        fmt::format("the grid_mapping of '{}' does not say enough to place it in {}; give that "
                    "variable the attribute crs_wkt",
                    field, name_of_system(grid.system)));
  }
  if (reprojects && (field == "hu" || field == "hv" || field == "rho_u" || field == "rho_v"))
    setting.refuse(fmt::format(
        "'{}' points along the axes of another coordinate system than the grid's", field));
  const std::optional<Plane> moved = resampled(values, *own, grid, method);
  if (!moved) setting.refuse(fmt::format("'{}' lies wholly outside the grid", field));
  return *moved;
}

Grid read_grid(const Setting& table, const std::map<std::string, Layer>& layers,
               const Sides& open) {
  table.allow({"cells", "size", "origin", "cell_size", "crs"});
  const std::string system = read_system(table["crs"]);
  Grid grid;
  const Layer* lead = nullptr;
  bool is_reprojected = false;
  for (const auto& [field, layer] : layers) {
    if (grid.size[0] != 0) break;
    std::tie(grid, is_reprojected) = grid_for(layer, table, system);
    lead = &layer;
  }
  if (!system.empty()) grid.system = system;
  if (is_reprojected && !table["origin"] && !table["size"])
    grid = cut_to_open_sides(*lead, grid, open);
  const double cell = grid.spacing(x_axis);
  apply_table(table, grid);
  if (is_reprojected && !table["cells"] && !table["cell_size"]) {
    for (const int axis : {y_axis, x_axis})
      grid.cells.at(axis) = std::llround(std::clamp(grid.size.at(axis) / cell, 1.0, 1e9));
  }
  if (!system.empty() && is_distorted(grid)) {
    table["crs"].refuse(fmt::format(
        "where the grid lies, lengths in {} are off by over 5%; give a local system as grid.crs",
        name_of_system(system)));
  }
  constexpr std::int64_t most_cells = 500'000'000;  // a field in f64 fits a NetCDF record
  if (grid.cells[0] * grid.cells[1] > most_cells)
    table.refuse("a grid has at most 500 million cells");
  if (lead != nullptr && !is_reprojected && !table["cell_size"] && !lead->fits(grid, table))
    lead->refuse_misfit(grid, table);
  return grid;
}

}  // namespace frit::sim
