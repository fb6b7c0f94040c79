#include "rasters.hpp"

#include <cmath>

#include "text.hpp"
#include "units.hpp"

namespace frit::sim {
namespace {

/// Whether a zip archive that begins so is a .npz file. It begins with the name of its first
/// member.
bool holds_arrays(std::string_view start) {
  constexpr std::size_t length_place = 26, name_place = 30;
  if (start.size() < name_place) return false;
  const auto length = static_cast<unsigned char>(start[length_place]);
  return start.substr(name_place, length).ends_with(".npy");
}

}  // namespace

bool is_marker(double value, double marker) {
  constexpr double huge = 1e30;  // near the end of a float's range, only the sign tells
  if (std::abs(marker) >= huge) return std::abs(value) >= huge && (value < 0) == (marker < 0);
  return static_cast<float>(value) == static_cast<float>(marker);
}

std::string doubt_about(const Grid& grid, const std::string& unit) {
  if (!unit.empty())
    return metres_in(unit) == 1 ? "" : fmt::format("its coordinates are in {}", unit);
  const auto within = [&](int axis, double limit) {
    return std::abs(grid.origin.at(axis)) <= limit + 1 &&
           std::abs(grid.origin.at(axis) + grid.size.at(axis)) <= limit + 1;
  };
  // A model of a flume has cells of millimetres or more, and lies at the origin.
  const double cell = grid.spacing(x_axis);
  const bool is_far =
      std::hypot(grid.origin[0], grid.origin[1]) > std::max(grid.size[0], grid.size[1]);
  if (!within(y_axis, 90) || !within(x_axis, 360) || cell >= (is_far ? 0.1 : 0.001)) return "";
  return fmt::format("it names no unit, and its cell size of {:g} looks like degrees", cell);
}

bool is_netcdf(std::string_view start) {
  return start.starts_with("CDF") || start.starts_with("\x89HDF");
}

Rasters open_rasters(const std::filesystem::path& path) {
  const std::string start = start_of(path);
  if (is_netcdf(start)) return open_netcdf(path);
  if (!(start.starts_with("PK") && holds_arrays(start)) && !start.starts_with("\x93NUM"))
    return open_with_gdal(path);
  Rasters rasters;
  for (const auto& [name, array] : load_arrays(path, Device("reference"))) {
    rasters[name] = nullptr;
    if (array.rank() != 2) continue;
    const Plane plane = [values = array.dtype() == f32 ? array : astype(array, f64)](
                            const Block& block) { return values_in(values, values.data(), block); };
    rasters[name] = std::make_shared<Raster>(
        Raster{{array.shape()[0], array.shape()[1]}, [plane](std::size_t) { return plane; }});
  }
  return rasters;
}

}  // namespace frit::sim
