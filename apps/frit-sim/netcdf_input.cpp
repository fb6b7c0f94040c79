#include <algorithm>
#include <cmath>

#include "netcdf_file.hpp"
#include "rasters.hpp"

namespace frit::sim {
namespace {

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
  }

  [[nodiscard]] bool is_x() const {
    return name == "x" || name.starts_with("lon") || name == "easting";
  }
  [[nodiscard]] bool is_angle() const { return name.starts_with("lon") || name.starts_with("lat"); }
  [[nodiscard]] bool descends() const { return centres.size() > 1 && centres.back() < centres[0]; }

  std::string name;
  std::size_t length = 0;
  std::vector<double> centres;
};

/// Degrees say nothing about metres, and uneven coordinates are no grid of frit's.
std::optional<Grid> grid_of(const std::array<Dimension, 2>& axes) {
  Grid grid;
  for (const int axis : {y_axis, x_axis}) {
    std::vector<double> centres = axes.at(axis).centres;
    if (centres.size() < 2 || axes.at(axis).is_angle()) return std::nullopt;
    std::ranges::sort(centres);
    const double spacing = (centres.back() - centres[0]) / static_cast<double>(centres.size() - 1);
    grid.cells.at(axis) = std::ssize(centres);
    grid.size.at(axis) = spacing * static_cast<double>(centres.size());
    grid.origin.at(axis) = centres[0] - spacing / 2;
    for (std::int64_t cell = 0; cell < grid.cells.at(axis); ++cell) {
      if (!(std::abs(centres[cell] - grid.centre(axis, cell)) < spacing / 4))
        reject("the coordinate '{}' is not evenly spaced", axes.at(axis).name);
    }
  }
  return grid;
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
  std::array<std::size_t, 2> strides{axes[1].length, 1};
  if (axes[0].is_x()) {
    std::swap(axes[0], axes[1]);
    std::swap(strides[0], strides[1]);
  }
  const double fill = file.number(variable, "_FillValue")
                          .value_or(type == NC_FLOAT ? NC_FILL_FLOAT : NC_FILL_DOUBLE);
  const double missing = file.number(variable, "missing_value").value_or(fill);
  const double scale = file.number(variable, "scale_factor").value_or(1);
  const double offset = file.number(variable, "add_offset").value_or(0);
  Raster raster{
      {static_cast<std::int64_t>(axes[0].length), static_cast<std::int64_t>(axes[1].length)},
      {},
      grid_of(axes)};
  const auto place = [&](int axis, std::size_t cell) {
    return (axes.at(axis).descends() ? axes.at(axis).length - 1 - cell : cell) * strides.at(axis);
  };
  for (std::size_t y = 0; y < axes[0].length; ++y) {
    for (std::size_t x = 0; x < axes[1].length; ++x) {
      const double value = stored[place(y_axis, y) + place(x_axis, x)];
      raster.values.push_back(value == fill || value == missing ? NAN : value * scale + offset);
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
