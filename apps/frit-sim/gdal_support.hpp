#pragma once

#include <gdal.h>

#include <memory>

#include "grid.hpp"

namespace frit::sim {

/// Prepares GDAL, once. It gets only drivers whose files hold their own data, and no network.
void start_gdal();
/// Throws GDAL's last message about `subject` unless `succeeded`.
void check_gdal(bool succeeded, std::string_view subject);

using Dataset = std::shared_ptr<void>;  ///< a GDALDatasetH

/// A new raster of one band on a grid, from one of GDAL's drivers.
Dataset create_dataset(const char* driver, const std::string& path, const Grid& grid,
                       GDALDataType type, double no_data, std::vector<const char*> options = {});
/// Reads or writes a rectangle of such a raster, with the southern row first.
std::vector<double> read_dataset(const Dataset& dataset, const Block& block);
void write_dataset(const Dataset& dataset, const Block& block, std::vector<double> values);

/// Writes a compressed GeoTIFF, in which NaN has no data.
void write_geotiff(const std::string& path, const Grid& grid, const Plane& plane, DType precision,
                   const std::string& meaning, const std::string& unit);

}  // namespace frit::sim
