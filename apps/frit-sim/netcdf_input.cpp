#include <algorithm>
#include <cmath>

#include "netcdf_file.hpp"
#include "rasters.hpp"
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
    if (unit.empty() && (name.starts_with("lon") || name.starts_with("lat"))) unit = "degrees";
    // Only a metric unit is converted: with feet, heights that name no unit could be in either.
    const double metres = metres_in(unit).value_or(0);
    const double power = std::log10(metres);
    if (unit.empty() || !(std::abs(power - std::round(power)) < 1e-9)) return;
    for (double& centre : centres) centre *= metres;
    unit = "m";
  }

  [[nodiscard]] bool is_x() const {
    return is_marked_x || name == "x" || name.starts_with("lon") || name == "easting";
  }
  [[nodiscard]] bool descends() const { return centres.size() > 1 && centres.back() < centres[0]; }

  std::string name, unit;
  bool is_marked_x = false;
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
    if (metres_in(axes.at(axis).unit) != 1) continue;
    for (std::int64_t cell = 0; cell < grid.cells.at(axis); ++cell) {
      if (!(std::abs(centres[cell] - grid.centre(axis, cell)) < spacing / 4))
        reject("the coordinate '{}' is not evenly spaced", axes.at(axis).name);
    }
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

/// Sets a raster's unit and doubt, from the variable, its axes or else its coordinate system.
void read_units(const NetcdfFile& file, int variable, const std::array<Dimension, 2>& axes,
                Raster& raster) {
  std::string description;
  if (const auto mapping = file.find_variable(file.text(variable, "grid_mapping"))) {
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
}

/// The time of the last record, if frit sim wrote the file.
double last_time(const NetcdfFile& file, const Dimension& records) {
  const bool is_own = file.text(NC_GLOBAL, "source").starts_with("frit ") &&
                      records.unit.starts_with("seconds since 1970-01-01");
  return is_own ? records.centres.back() : 0;
}

Raster read_variable(const NetcdfFile& file, int variable, nc_type type,
                     const std::vector<Dimension>& dimensions) {
  std::vector<std::size_t> start, count;
  for (const Dimension& dimension : dimensions) {
    const bool is_time = dimensions.size() == 3 && start.empty();
    start.push_back(is_time ? dimension.length - 1 : 0);
    count.push_back(is_time ? 1 : dimension.length);
  }
  std::array axes{dimensions.end()[-2], dimensions.back()};
  std::vector<double> stored(axes[0].length * axes[1].length);
  file.call(nc_get_vara_double, variable, start.data(), count.data(), stored.data());
  stored = as_meant(file, variable, std::move(stored));
  std::array<std::size_t, 2> strides{axes[1].length, 1};
  if (axes[0].is_x()) {
    std::swap(axes[0], axes[1]);
    std::swap(strides[0], strides[1]);
  }
  const Gaps gaps(file, variable, type);
  const Packing packing(file, variable);
  Raster raster{
      {static_cast<std::int64_t>(axes[0].length), static_cast<std::int64_t>(axes[1].length)},
      {},
      grid_of(axes),
      true};
  read_units(file, variable, axes, raster);
  if (dimensions.size() == 3) raster.time = last_time(file, dimensions[0]);
  const auto place = [&](int axis, std::size_t cell) {
    return (axes.at(axis).descends() ? axes.at(axis).length - 1 - cell : cell) * strides.at(axis);
  };
  for (std::size_t y = 0; y < axes[0].length; ++y) {
    for (std::size_t x = 0; x < axes[1].length; ++x) {
      const double value = stored[place(y_axis, y) + place(x_axis, x)];
      raster.values.push_back(gaps.contain(value) ? NAN : packing.unpack(value));
    }
  }
  return raster;
}

}  // namespace

Rasters read_netcdf(const std::filesystem::path& path) {
  const NetcdfFile file(path, NetcdfFile::Mode::read);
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
    if (rank < 2 || rank > 3 || !is_number || std::string_view(name.data()).starts_with("gauge"))
      continue;
    std::vector<Dimension> dimensions;
    for (int d = 0; d < rank; ++d) dimensions.emplace_back(file, ids.at(d));
    if (dimensions[0].length > 0)
      rasters[name.data()] =
          std::make_shared<Raster>(read_variable(file, variable, type, dimensions));
  }
  return rasters;
}

}  // namespace frit::sim
