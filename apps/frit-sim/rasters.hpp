#pragma once

#include <filesystem>

#include "grid.hpp"

namespace frit::sim {

/// An array in an open file, and what the file says of it. Its values are read as they are needed.
struct Raster {
  std::array<std::int64_t, 2> cells{};
  std::function<Plane(std::size_t number)> record;
  std::optional<Grid> grid;  ///< if the file says where it lies
  bool marks_gaps = false;   ///< whether the format has a way to say "no data"
  std::string doubt;         ///< why `grid` is not, or may not be, in metres
  std::string unit;          ///< of the values, if the file says
  bool points_down = false;  ///< whether the values are depths below a datum
  std::size_t records = 1;
  std::vector<double> times;  ///< of the records, if the file says
  std::string time_unit;
  bool is_own = false;  ///< whether frit sim wrote it
  /// If the file names a projection, but `grid` has no system: what the projection's parameters
  /// give, which lacks a datum, or else nothing.
  std::optional<std::string> rough_system;

  [[nodiscard]] Plane last() const { return record(records - 1); }
};

/// Whether a value is the marker of cells without data, which writers round as they please.
bool is_marker(double value, double marker);
/// Raster::doubt for coordinates in `unit`, which is empty if the file does not say.
std::string doubt_about(const Grid& grid, const std::string& unit);

/// By name. A file with one nameless array calls it "". An array that is no plane is null.
using Rasters = std::map<std::string, std::shared_ptr<const Raster>>;

/// Opens a NetCDF, .npz or .npy file, or one of GDAL's, whatever its name.
Rasters open_rasters(const std::filesystem::path& path);
bool is_netcdf(std::string_view start);
/// Every variable on y and x, and perhaps on time.
Rasters open_netcdf(const std::filesystem::path& path);
Rasters open_with_gdal(const std::filesystem::path& path);

}  // namespace frit::sim
