#pragma once

#include "scenario.hpp"

namespace frit::sim {

/// Values by cell, with the southern row first. A cell without data is NaN.
struct Raster {
  std::array<std::int64_t, 2> cells{};
  std::vector<double> values;
  std::optional<Grid> grid;  ///< if the file says where it lies
  bool marks_gaps = false;   ///< whether the format has a way to say "no data"
};

/// By name. A file with one nameless array calls it "". An array that is no plane is null.
using Rasters = std::map<std::string, std::shared_ptr<const Raster>>;

/// Reads an ESRI ASCII, NetCDF, .npz or .npy file, whatever its name.
Rasters read_rasters(const std::filesystem::path& path);
Raster read_esri(const std::filesystem::path& path);
/// Every variable on y and x; of those that also run over time, the last record.
Rasters read_netcdf(const std::filesystem::path& path);

}  // namespace frit::sim
