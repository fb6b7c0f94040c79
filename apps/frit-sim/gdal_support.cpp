#include "gdal_support.hpp"

#include <cpl_conv.h>
#include <cpl_string.h>
#include <gdal_frmts.h>
#include <ogr_srs_api.h>

#include <algorithm>
#include <cmath>
#include <mutex>
#include <set>

namespace frit::sim {
namespace {

/// A file beside a raster can name another by a virtual path, so all such paths lead nowhere but
/// those into local archives.
void close_virtual_paths() {
  static std::set<std::string> prefixes{"/vsicurl?"};
  const CPLStringList known(VSIGetFileSystemsPrefixes());
  prefixes.insert(known.List(), known.List() + known.size());
  for (const char* local : {"/vsizip/", "/vsigzip/", "/vsisubfile/", "/vsimem/"})
    prefixes.erase(local);
  VSIFilesystemPluginCallbacksStruct* nothing = VSIAllocFilesystemPluginCallbacksStruct();
  for (const std::string& prefix : prefixes) VSIInstallPluginHandler(prefix.c_str(), nothing);
  VSIFreeFilesystemPluginCallbacksStruct(nothing);
}

void transfer(const Dataset& dataset, GDALRWFlag way, const Block& block,
              std::vector<double>& values) {
  const auto rows = static_cast<int>(block.extent[y_axis]),
             columns = static_cast<int>(block.extent[x_axis]);
  const int top = GDALGetRasterYSize(dataset.get()) - static_cast<int>(block.first[y_axis]) - rows;
  check_gdal(
      GDALRasterIO(GDALGetRasterBand(dataset.get(), 1), way, static_cast<int>(block.first[x_axis]),
                   top, columns, rows, values.data(), columns, rows, GDT_Float64, 0, 0) == CE_None,
      GDALGetDescription(dataset.get()));
}

}  // namespace

void start_gdal() {
  static std::once_flag once;
  std::call_once(once, [] {
    CPLSetErrorHandler(CPLQuietErrorHandler);
    for (const auto add :
         {GDALRegister_GTiff, GDALRegister_AAIGrid, GDALRegister_HFA, GDALRegister_SRTMHGT,
          GDALRegister_DTED, GDALRegister_USGSDEM, GDALRegister_SAGA, GDALRegister_GSBG,
          GDALRegister_GS7BG, GDALRegister_ENVI, GDALRegister_EHdr, GDALRegister_MEM})
      add();
    close_virtual_paths();
    OSRSetPROJEnableNetwork(0);
    GDALSetCacheMax(32 << 20);
    CPLSetConfigOption("AAIGRID_DATATYPE", "Float64");
    CPLSetConfigOption("GTIFF_REPORT_COMPD_CS", "YES");
    CPLSetConfigOption("CPL_VSIL_GZIP_WRITE_PROPERTIES", "NO");
  });
}

void check_gdal(bool succeeded, std::string_view subject) {
  if (!succeeded) throw Error(fmt::format("{}: {}", subject, CPLGetLastErrorMsg()));
}

Dataset create_dataset(const char* driver, const std::string& path, const Grid& grid,
                       GDALDataType type, double no_data, std::vector<const char*> options) {
  start_gdal();
  options.push_back(nullptr);
  GDALDatasetH handle =
      GDALCreate(GDALGetDriverByName(driver), path.c_str(), static_cast<int>(grid.cells[x_axis]),
                 static_cast<int>(grid.cells[y_axis]), 1, type, options.data());
  check_gdal(handle != nullptr, path);
  Dataset dataset(handle, GDALClose);
  std::array<double, 6> placement{
      grid.origin[x_axis],  grid.spacing(x_axis), 0, grid.origin[y_axis] + grid.size[y_axis], 0,
      -grid.spacing(y_axis)};
  check_gdal(
      GDALSetGeoTransform(handle, placement.data()) == CE_None &&
          (grid.system.empty() || GDALSetProjection(handle, grid.system.c_str()) == CE_None) &&
          GDALSetRasterNoDataValue(GDALGetRasterBand(handle, 1), no_data) == CE_None,
      path);
  return dataset;
}

std::vector<double> read_dataset(const Dataset& dataset, const Block& block) {
  std::vector<double> values(block.size());
  transfer(dataset, GF_Read, block, values);
  reverse(values, block.extent, y_axis);
  return values;
}

void write_dataset(const Dataset& dataset, const Block& block, std::vector<double> values) {
  reverse(values, block.extent, y_axis);
  transfer(dataset, GF_Write, block, values);
}

void write_geotiff(const std::string& path, const Grid& grid, const Plane& plane, DType precision,
                   const std::string& meaning, const std::string& unit) {
  constexpr double no_data = -9999;
  constexpr std::int64_t tile = 256;
  Dataset dataset =
      create_dataset("GTiff", path, grid, precision == f32 ? GDT_Float32 : GDT_Float64, no_data,
                     {"COMPRESS=DEFLATE", "PREDICTOR=3", "TILED=YES", "BIGTIFF=IF_SAFER"});
  GDALSetDescription(GDALGetRasterBand(dataset.get(), 1), meaning.c_str());
  GDALSetRasterUnitType(GDALGetRasterBand(dataset.get(), 1), unit.c_str());
  // Whole rows of tiles from the north, so that each is compressed once.
  for (std::int64_t top = grid.cells[y_axis]; top > 0; top -= tile) {
    const Block band{{std::max<std::int64_t>(top - tile, 0), 0},
                     {std::min(tile, top), grid.cells[x_axis]}};
    std::vector<double> values = plane(band);
    std::ranges::replace_if(
        values, [](double value) { return std::isnan(value); }, no_data);
    write_dataset(dataset, band, std::move(values));
    check_gdal(GDALFlushRasterCache(GDALGetRasterBand(dataset.get(), 1)) == CE_None, path);
  }
  CPLErrorReset();
  dataset.reset();
  check_gdal(CPLGetLastErrorType() < CE_Failure, path);
}

}  // namespace frit::sim
