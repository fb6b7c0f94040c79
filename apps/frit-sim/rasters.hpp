#pragma once

#include "scenario.hpp"

namespace frit::sim {

/// Values by cell, with the southern row first. A cell without data is NaN.
struct Raster {
  std::array<std::int64_t, 2> cells{};
  std::vector<double> values;
  std::optional<Grid> grid;  ///< if the file says where it lies
  bool marks_gaps = false;   ///< whether the format has a way to say "no data"
  std::string doubt;         ///< why `grid` is not, or may not be, in metres
  std::string unit;          ///< of the values, if the file says
  bool points_down = false;  ///< whether the values are depths below a datum
  double time = 0;           ///< of the record, in an output of frit sim
};

/// Whether a value is the marker of cells without data, which writers round as they please.
bool is_marker(double value, double marker);
/// Raster::doubt for coordinates in `unit`, which is empty if the file does not say.
std::string doubt_about(const Grid& grid, const std::string& unit);

/// By name. A file with one nameless array calls it "". An array that is no plane is null.
using Rasters = std::map<std::string, std::shared_ptr<const Raster>>;

/// Reads an ESRI ASCII, NetCDF, .npz or .npy file, whatever its name.
Rasters read_rasters(const std::filesystem::path& path);
Raster read_esri(const std::filesystem::path& path);
/// Every variable on y and x; of those that also run over time, the last record.
Rasters read_netcdf(const std::filesystem::path& path);

}  // namespace frit::sim
