// A NetCDF variable as the CF conventions define it. GDAL's own driver would misread some of them,
// such as axes in the order x, y, packed coordinates and `_Unsigned`.
#include <algorithm>
#include <cmath>

#include "coordinates.hpp"
#include "netcdf_file.hpp"
#include "rasters.hpp"
#include "text.hpp"
#include "units.hpp"

namespace frit::sim {
namespace {

/// The classic format has no unsigned integers, so a variable stores them as signed ones and says
/// `_Unsigned`. This gives back the values that were meant, of the variable or of its attributes.
std::vector<double> as_meant(const NetcdfFile& file, int variable, std::vector<double> values) {
  nc_type type = NC_NAT;
  file.call(nc_inq_vartype, variable, &type);
  const bool is_signed = type == NC_BYTE || type == NC_SHORT || type == NC_INT || type == NC_INT64;
  if (!is_signed || normalized(file.text(variable, "_Unsigned")) != "true") return values;
  std::size_t bytes = 0;
  file.call(nc_inq_type, type, nullptr, &bytes);
  const double count = std::pow(256.0, static_cast<double>(bytes));
  for (double& value : values) value += value < 0 && value >= -count / 2 ? count : 0;
  return values;
}

/// What the stored values of a variable stand for.
struct Packing {
  Packing(const NetcdfFile& file, int variable)
      : scale(file.number(variable, "scale_factor").value_or(1)),
        offset(file.number(variable, "add_offset").value_or(0)) {}

  [[nodiscard]] double unpack(double value) const { return value * scale + offset; }

  double scale, offset;
};

struct Dimension {
  Dimension(const NetcdfFile& file, int id) {
    std::array<char, NC_MAX_NAME + 1> letters{};
    file.call(nc_inq_dim, id, letters.data(), &length);
    name = normalized(letters.data());
    const std::optional<int> variable = file.find_variable(letters.data());
    int rank = 0;
    if (variable) file.call(nc_inq_varndims, *variable, &rank);
    if (rank != 1) return;
    centres.resize(length);
    file.call(nc_get_var_double, *variable, centres.data());
    centres = as_meant(file, *variable, std::move(centres));
    const Packing packing(file, *variable);
    for (double& centre : centres) centre = packing.unpack(centre);
    const std::string meaning = normalized(file.text(*variable, "standard_name"));
    if (normalized(file.text(*variable, "axis")) == "x" || meaning == "projection-x-coordinate")
      is_marked_x = true;
    unit = file.text(*variable, "units");
    calendar = normalized(file.text(*variable, "calendar"));
    if (unit.empty() && (name.starts_with("lon") || name.starts_with("lat"))) unit = "degrees";
    // Only a metric unit is converted: with feet, heights that name no unit could be in either.
    const double metres = metres_in(unit).value_or(0);
    const double power = std::log10(metres);
    if (unit.empty() || !(std::abs(power - std::round(power)) < 1e-9)) return;
    for (double& centre : centres) centre *= metres;
    unit = "m";
    stored_metres = metres;
  }

  [[nodiscard]] bool is_x() const {
    return is_marked_x || name == "x" || name.starts_with("lon") || name == "easting";
  }
  [[nodiscard]] bool descends() const { return centres.size() > 1 && centres.back() < centres[0]; }

  [[nodiscard]] bool is_even() const {
    const double spacing = (centres.back() - centres[0]) / static_cast<double>(centres.size() - 1);
    for (std::size_t cell = 0; cell < centres.size(); ++cell) {
      if (!(std::abs(centres[cell] - centres[0] - static_cast<double>(cell) * spacing) <
            std::abs(spacing) / 4))
        return false;
    }
    return true;
  }

  std::string name, unit, calendar;
  bool is_marked_x = false;
  double stored_metres = 1;  ///< in the unit that the file has
  std::size_t length = 0;
  std::vector<double> centres;
};

/// Uneven coordinates in metres are no grid of frit's.
std::optional<Grid> grid_of(const std::array<Dimension, 2>& axes) {
  Grid grid;
  for (const int axis : {y_axis, x_axis}) {
    std::vector<double> centres = axes.at(axis).centres;
    if (centres.size() < 2) return std::nullopt;
    std::ranges::sort(centres);
    const double spacing = (centres.back() - centres[0]) / static_cast<double>(centres.size() - 1);
    grid.cells.at(axis) = std::ssize(centres);
    grid.size.at(axis) = spacing * static_cast<double>(centres.size());
    grid.origin.at(axis) = centres[0] - spacing / 2;
    if (metres_in(axes.at(axis).unit) == 1 && !axes.at(axis).is_even())
      reject("the coordinate '{}' is not evenly spaced", axes.at(axis).name);
  }
  return grid;
}

/// Bytes have none, since every value may be in use.
double usual_fill(nc_type type) {
  switch (type) {
    case NC_SHORT: return NC_FILL_SHORT;
    case NC_USHORT: return NC_FILL_USHORT;
    case NC_INT: return NC_FILL_INT;
    case NC_UINT: return NC_FILL_UINT;
    case NC_INT64: return static_cast<double>(NC_FILL_INT64);
    case NC_FLOAT: return NC_FILL_FLOAT;
    default: return NC_FILL_DOUBLE;
  }
}

/// Which stored values of a variable stand for no data.
class Gaps {
 public:
  Gaps(const NetcdfFile& file, int variable, nc_type type)
      : markers_(file.numbers(variable, "missing_value")),
        range_(as_meant(file, variable, file.numbers(variable, "valid_range"))),
        is_real_(type == NC_FLOAT || type == NC_DOUBLE) {
    markers_.push_back(file.number(variable, "_FillValue").value_or(usual_fill(type)));
    markers_ = as_meant(file, variable, std::move(markers_));
    if (range_.size() != 2) {
      range_ = as_meant(file, variable,
                        {file.number(variable, "valid_min").value_or(-INFINITY),
                         file.number(variable, "valid_max").value_or(INFINITY)});
    }
  }

  [[nodiscard]] bool contain(double value) const {
    const auto marks = [&](double marker) {
      return is_real_ ? is_marker(value, marker) : value == marker;
    };
    return value < range_[0] || value > range_[1] || std::ranges::any_of(markers_, marks);
  }

 private:
  std::vector<double> markers_, range_;
  bool is_real_;
};

/// The system that a grid mapping describes by CF's parameters, if it is of a usual kind.
std::string system_by_parameters(const NetcdfFile& file, int mapping, double metres) {
  static const std::map<std::string, std::string> kinds{{"albers_conical_equal_area", "aea"},
                                                        {"azimuthal_equidistant", "aeqd"},
                                                        {"lambert_azimuthal_equal_area", "laea"},
                                                        {"lambert_conformal_conic", "lcc"},
                                                        {"mercator", "merc"},
                                                        {"polar_stereographic", "stere"},
                                                        {"stereographic", "stere"},
                                                        {"transverse_mercator", "tmerc"}};
  const auto kind = kinds.find(file.text(mapping, "grid_mapping_name"));
  if (kind == kinds.end()) return "";
  std::string text = "+proj=" + kind->second;
  const auto add = [&](const char* attribute, std::string_view key, double scale = 1) {
    const std::optional<double> value = file.number(mapping, attribute);
    if (value) text += fmt::format(" +{}={}", key, *value * scale);
    return value.has_value();
  };
  if (!add("longitude_of_central_meridian", "lon_0") &&
      !add("straight_vertical_longitude_from_pole", "lon_0") &&
      !add("longitude_of_projection_origin", "lon_0"))
    return "";
  add("latitude_of_projection_origin", "lat_0");
  add("scale_factor_at_central_meridian", "k_0");
  add("scale_factor_at_projection_origin", "k_0");
  add("false_easting", "x_0", metres);
  add("false_northing", "y_0", metres);
  const std::vector<double> parallels = file.numbers(mapping, "standard_parallel");
  if (!parallels.empty() && (kind->second == "aea" || kind->second == "lcc")) {
    text += fmt::format(" +lat_1={} +lat_2={}", parallels[0], parallels.back());
  } else {
    add("standard_parallel", "lat_ts");
  }
  if (add("semi_major_axis", "a")) {
    if (!add("semi_minor_axis", "b") && file.number(mapping, "inverse_flattening") > 0)
      add("inverse_flattening", "rf");
  } else if (!add("earth_radius", "R")) {
    text += " +ellps=WGS84";
  }
  return system_named(text).value_or("");
}

/// Sets a raster's unit, system and doubt, from the variable, its axes or else its coordinate
/// system.
void read_units(const NetcdfFile& file, int variable, const std::array<Dimension, 2>& axes,
                Raster& raster) {
  std::string description;
  const std::optional<int> mapping = file.find_variable(file.text(variable, "grid_mapping"));
  if (mapping) {
    description = file.text(*mapping, "crs_wkt");
    if (description.empty()) description = file.text(*mapping, "spatial_ref");
  }
  const SystemUnits system(description);
  raster.unit = file.text(variable, "units");
  if (raster.unit.empty()) raster.unit = system.heights;
  const std::string positive = normalized(file.text(variable, "positive"));
  raster.points_down = positive.empty() ? system.points_down : positive == "down";
  for (const Dimension& axis : axes) {
    if (raster.grid && raster.doubt.empty())
      raster.doubt = doubt_about(*raster.grid, axis.unit.empty() ? system.plane : axis.unit);
  }
  if (!raster.grid || !axes[0].is_even() || !axes[1].is_even()) return;
  const auto is_angle = [&](int axis, std::string_view name, char direction) {
    const std::string unit = normalized(axes.at(axis).unit);
    return unit.starts_with("degree") &&
           (axes.at(axis).name.starts_with(name) ||
            unit.find(std::string("-") + direction) != std::string::npos);
  };
  const bool is_geographic = is_angle(y_axis, "lat", 'n') && is_angle(x_axis, "lon", 'e');
  if (is_geographic && system.plane != "degrees") description = "EPSG:4326";
  // Coordinates in km have become metres, and those in any other unit must be in the system's.
  if (is_geographic || axes[0].unit.empty() || metres_in(axes[0].unit) == metres_in(system.plane))
    raster.grid->system = system_named(description).value_or("");
  if (mapping && raster.grid->system.empty())
    raster.rough_system =
        raster.doubt.empty() ? system_by_parameters(file, *mapping, axes[0].stored_metres) : "";
}

/// Reads rectangles of a variable's records.
Plane record_of(const std::shared_ptr<const NetcdfFile>& file, int variable, nc_type type,
                const std::array<Dimension, 2>& axes, bool is_transposed,
                std::optional<std::size_t> record) {
  return [=, gaps = Gaps(*file, variable, type),
          packing = Packing(*file, variable)](const Block& block) {
    std::array<std::size_t, 3> start{record.value_or(0)}, count{1};
    for (const int axis : {y_axis, x_axis}) {
      const std::size_t first = block.first.at(axis), cells = block.extent.at(axis);
      const int stored = 1 + (is_transposed ? 1 - axis : axis);
      start.at(stored) = axes.at(axis).descends() ? axes.at(axis).length - first - cells : first;
      count.at(stored) = cells;
    }
    std::vector<double> values(block.size());
    const int skipped = record ? 0 : 1;
    file->call(nc_get_vara_double, variable, &start.at(skipped), &count.at(skipped), values.data());
    values = as_meant(*file, variable, std::move(values));
    for (double& value : values) value = gaps.contain(value) ? NAN : packing.unpack(value);
    if (is_transposed) {
      values = by_cell([&](std::int64_t y, std::int64_t x) {
        return values[x * block.extent[y_axis] + y];
      })({{}, block.extent});
    }
    for (const int axis : {y_axis, x_axis}) {
      if (axes.at(axis).descends()) reverse(values, block.extent, axis);
    }
    return values;
  };
}

Raster open_variable(const std::shared_ptr<const NetcdfFile>& file, int variable, nc_type type,
                     const std::vector<Dimension>& dimensions) {
  std::array axes{dimensions.end()[-2], dimensions.back()};
  const bool is_transposed = axes[0].is_x(), has_records = dimensions.size() == 3;
  if (is_transposed) std::swap(axes[0], axes[1]);
  const auto record = [=](std::size_t number) {
    return record_of(file, variable, type, axes, is_transposed,
                     has_records ? std::optional(number) : std::nullopt);
  };
  Raster raster{
      {static_cast<std::int64_t>(axes[0].length), static_cast<std::int64_t>(axes[1].length)},
      record,
      grid_of(axes),
      true};
  read_units(*file, variable, axes, raster);
  raster.is_own = file->text(NC_GLOBAL, "source").starts_with("frit ");
  if (!has_records) return raster;
  const Dimension& time = dimensions[0];
  raster.records = time.length;
  raster.times = time.centres;
  raster.time_unit = time.unit;
  if (!time.calendar.empty() && time.calendar != "standard" &&
      !time.calendar.ends_with("gregorian"))
    raster.time_unit += fmt::format(" in the calendar {}", time.calendar);
  return raster;
}

}  // namespace

Rasters open_netcdf(const std::filesystem::path& path) {
  const auto shared = std::make_shared<const NetcdfFile>(path, NetcdfFile::Mode::read);
  const NetcdfFile& file = *shared;
  int variables = 0;
  file.call(nc_inq_nvars, &variables);
  Rasters rasters;
  for (int variable = 0; variable < variables; ++variable) {
    std::array<char, NC_MAX_NAME + 1> name{};
    std::array<int, NC_MAX_VAR_DIMS> ids{};
    nc_type type = NC_NAT;
    int rank = 0;
    file.call(nc_inq_var, variable, name.data(), &type, &rank, ids.data(), nullptr);
    const bool is_number = type != NC_CHAR && type <= NC_UINT64;
    rasters[name.data()] = nullptr;
    const std::string_view spelled = name.data();
    if (rank < 2 || rank > 3 || !is_number || spelled.starts_with("gauge") ||
        spelled.starts_with("section_") || spelled.ends_with("_bnds") ||
        spelled.ends_with("_bounds"))
      continue;
    std::vector<Dimension> dimensions;
    for (int d = 0; d < rank; ++d) dimensions.emplace_back(file, ids.at(d));
    if (dimensions[0].length > 0)
      rasters[name.data()] =
          std::make_shared<Raster>(open_variable(shared, variable, type, dimensions));
  }
  return rasters;
}

}  // namespace frit::sim
