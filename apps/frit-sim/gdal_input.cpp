// Rasters that GDAL reads: GeoTIFF, ESRI ASCII and others, also in gzip and zip files.
#include <cpl_conv.h>
#include <cpl_string.h>
#include <fmt/ranges.h>

#include <cmath>
#include <set>

#include "coordinates.hpp"
#include "gdal_support.hpp"
#include "rasters.hpp"
#include "text.hpp"
#include "units.hpp"

namespace frit::sim {
namespace {

using VirtualFile = std::unique_ptr<VSILFILE, decltype(&VSIFCloseL)>;

VirtualFile open_virtual(const std::string& name) {
  return {VSIFOpenL(name.c_str(), "rb"), VSIFCloseL};
}

/// The next bytes of a file; none at its end.
std::string next_bytes(const VirtualFile& file, std::size_t count = 1 << 16) {
  std::string bytes(count, '\0');
  bytes.resize(file ? VSIFReadL(bytes.data(), 1, count, file.get()) : 0);
  return bytes;
}

/// GDAL takes no text with a byte-order mark, and no ESRI header after blanks.
std::string past_mark(const std::string& name) {
  const std::string start = next_bytes(open_virtual(name), 1024);
  std::size_t skipped = start.starts_with(byte_order_mark) ? byte_order_mark.size() : 0;
  const std::size_t word = std::min(start.find_first_not_of(" \t\r\n", skipped), start.size());
  if (const std::string key = normalized(start.substr(word, 5)); key == "ncols" || key == "nrows")
    skipped = word;
  return skipped > 0 ? fmt::format("/vsisubfile/{},{}", skipped, name) : name;
}

bool is_raster(const std::string& name) {
  return GDALIdentifyDriver(past_mark(name).c_str(), nullptr) != nullptr;
}

/// GDAL's name for the raster in a file, which may be an archive.
std::string raster_in(const std::filesystem::path& path) {
  const std::string start = start_of(path), name = canonical(path);
  if (start.starts_with("\x1F\x8B")) {
    if (!is_raster("/vsigzip/" + name))
      reject("{} is compressed with gzip, and holds no raster that can be read so; unpack it first",
             path.string());
    return "/vsigzip/" + name;
  }
  if (!start.starts_with("PK\3\4")) {
    if (is_raster(absolute(path))) return absolute(path);
    require_text(path, start);
    reject("{} is {}", path.string(),
           start.find("<VRTDataset") != std::string::npos
               ? "a VRT, which may refer to anything; make a GeoTIFF of it with gdal_translate"
               : "no raster of a kind that frit sim reads");
  }
  const std::string archive = "/vsizip/{" + name + "}";
  const CPLStringList members(VSIReadDirRecursive(archive.c_str()));
  std::vector<std::string> found;
  for (int i = 0; i < members.size(); ++i) {
    const std::string member = archive + "/" + members[i];
    const bool is_companion =
        member.ends_with(".ovr") || member.ends_with(".msk") || member.ends_with(".aux");
    if (!is_companion && is_raster(member)) found.push_back(member);
  }
  if (found.size() != 1)
    reject("{} is a zip archive with {} rasters, but must have one", path.string(), found.size());
  return found[0];
}

/// GDAL reads a word that is no number as 0, passes over values that are too many, and puts a
/// raster with an incomplete corner at the origin.
void check_esri_text(const std::filesystem::path& path, const std::string& name,
                     const Raster& raster) {
  const VirtualFile file = open_virtual(name);
  std::int64_t line = 1, values = 0;
  bool follows_key = false;
  std::string word;
  std::set<std::string> keys;
  const auto end_word = [&] {
    if (word.empty()) return;
    const bool is_number = parse_number(word).has_value();
    const bool is_key =
        !is_number && !follows_key && values == 0 && lower(word[0]) >= 'a' && lower(word[0]) <= 'z';
    if (!is_number && !is_key) {
      reject("{}, line {}: '{:.20}' is not a number{}", path.string(), line, word,
             word.find(',') == std::string::npos
                 ? ""
                 : "; use a decimal point, and blanks between values");
    }
    values += is_number && !follows_key ? 1 : 0;
    follows_key = is_key;
    if (is_key && !keys.insert(normalized(word)).second)
      reject("{}, line {}: {:.20} is given twice", path.string(), line, word);
    word.clear();
  };
  for (std::string bytes = next_bytes(file); !bytes.empty(); bytes = next_bytes(file)) {
    for (const char letter : bytes) {
      letter == ' ' || (letter >= '\t' && letter <= '\r') ? end_word() : word.push_back(letter);
      line += letter == '\n' ? 1 : 0;
    }
  }
  end_word();
  for (const char* key : {"ncols", "nrows", "cellsize", "dx", "dy", "nodata-value"})
    keys.erase(key);
  using Keys = std::set<std::string>;
  if (keys != Keys{"xllcorner", "yllcorner"} && keys != Keys{"xllcenter", "yllcenter"}) {
    reject(
        "the header of {} must have xllcorner and yllcorner, or xllcenter and yllcenter, but has "
        "'{}'",
        path.string(), fmt::join(keys, "', '"));
  }
  if (values != raster.cells[y_axis] * raster.cells[x_axis]) {
    reject("{} has {} values, but its header says {} rows of {}", path.string(), values,
           raster.cells[y_axis], raster.cells[x_axis]);
  }
}

/// The projection file beside an ESRI raster, which may name a unit of heights that GDAL drops.
std::string projection_beside(std::filesystem::path name) {
  for (const char* extension : {".prj", ".PRJ"}) {
    const std::string text = next_bytes(open_virtual(past_mark(name.replace_extension(extension))));
    require_text(name, text);
    if (!text.empty()) return text;
  }
  return "";
}

/// Sets Raster::grid, and returns which axes the file stores in falling order.
std::array<bool, 2> place_raster(const std::filesystem::path& path, GDALDatasetH dataset,
                                 Raster& raster) {
  std::array<double, 6> placement{};
  if (GDALGetGeoTransform(dataset, placement.data()) != CE_None) return {true, false};
  const std::array corner{placement[3], placement[0]}, step{placement[5], placement[1]};
  if (placement[2] != 0 || placement[4] != 0)
    reject("{} is rotated; turn it north up with gdalwarp", path.string());
  Grid& grid = raster.grid.emplace(Grid{raster.cells});
  for (const int axis : {y_axis, x_axis}) {
    const double span = step.at(axis) * static_cast<double>(raster.cells.at(axis));
    if (span == 0 || !std::isfinite(span + corner.at(axis)))
      reject("{} needs a positive cell size", path.string());
    grid.size.at(axis) = std::abs(span);
    grid.origin.at(axis) = corner.at(axis) + std::min(span, 0.0);
  }
  return {step[y_axis] < 0, step[x_axis] < 0};
}

Plane band_plane(const std::filesystem::path& path, const Dataset& dataset, GDALRasterBandH band,
                 const std::array<bool, 2>& falls, std::optional<double> marker) {
  return [=](const Block& block) {
    const auto rows = static_cast<int>(block.extent[y_axis]),
               columns = static_cast<int>(block.extent[x_axis]);
    auto y = static_cast<int>(block.first[y_axis]), x = static_cast<int>(block.first[x_axis]);
    if (falls[y_axis]) y = GDALGetRasterYSize(dataset.get()) - y - rows;
    if (falls[x_axis]) x = GDALGetRasterXSize(dataset.get()) - x - columns;
    const auto read = [&](GDALRasterBandH from, void* into, GDALDataType type) {
      if (GDALRasterIO(from, GF_Read, x, y, columns, rows, into, columns, rows, type, 0, 0) !=
          CE_None)
        reject("cannot read {}: {}", path.string(), CPLGetLastErrorMsg());
    };
    std::vector<double> values(block.size());
    std::vector<std::uint8_t> mask(block.size(), 1);
    read(band, values.data(), GDT_Float64);
    if ((GDALGetMaskFlags(band) & (GMF_ALL_VALID | GMF_NODATA)) == 0)
      read(GDALGetMaskBand(band), mask.data(), GDT_Byte);
    const double scale = GDALGetRasterScale(band, nullptr),
                 offset = GDALGetRasterOffset(band, nullptr);
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (mask[i] == 0 || (marker && is_marker(values[i], *marker))) values[i] = NAN;
      if (scale != 1 || offset != 0) values[i] = values[i] * scale + offset;
    }
    for (const int axis : {y_axis, x_axis}) {
      if (falls.at(axis)) reverse(values, block.extent, axis);
    }
    GDALFlushRasterCache(band);
    return values;
  };
}

}  // namespace

Rasters open_with_gdal(const std::filesystem::path& path) {
  start_gdal();
  const std::string name = raster_in(path), content = past_mark(name);
  GDALDatasetH handle = GDALOpenEx(content.c_str(), GDAL_OF_RASTER | GDAL_OF_VERBOSE_ERROR, nullptr,
                                   nullptr, nullptr);
  if (handle == nullptr) reject("cannot read {}: {}", path.string(), CPLGetLastErrorMsg());
  const Dataset dataset(handle, GDALClose);
  Raster common{.cells = {GDALGetRasterYSize(handle), GDALGetRasterXSize(handle)},
                .marks_gaps = true};
  const std::array<bool, 2> falls = place_raster(path, handle, common);
  const bool is_esri = GDALGetDatasetDriver(handle) == GDALGetDriverByName("AAIGrid");
  if (is_esri) check_esri_text(path, content, common);
  const std::string description =
      !is_esri
          ? GDALGetProjectionRef(handle)
          : projection_beside(
                name.starts_with("/vsigzip/") ? absolute(path).replace_extension().string() : name);
  const SystemUnits units(description);
  if (common.grid) {
    common.grid->system = system_named(description).value_or("");
    common.doubt = doubt_about(*common.grid, units.plane);
  }
  common.points_down = units.points_down;
  Rasters rasters;
  for (int number = 1; number <= GDALGetRasterCount(handle); ++number) {
    GDALRasterBandH band = GDALGetRasterBand(handle, number);
    if (GDALGetRasterColorInterpretation(band) == GCI_AlphaBand) continue;
    constexpr double esri_marker = -9999;
    int has_marker = 0;
    const double declared = GDALGetRasterNoDataValue(band, &has_marker);
    const std::optional<double> marker = has_marker != 0 ? std::optional(declared)
                                         : is_esri       ? std::optional(esri_marker)
                                                         : std::nullopt;
    Raster raster = common;
    raster.record = [plane = band_plane(path, dataset, band, falls, marker)](std::size_t) {
      return plane;
    };
    raster.unit = GDALGetRasterUnitType(band);
    if (raster.unit.empty()) raster.unit = units.heights;
    std::string label = GDALGetDescription(band);
    if (label.empty() || rasters.contains(label)) label = std::to_string(number);
    rasters[label] = std::make_shared<Raster>(raster);
  }
  if (rasters.size() == 1) return {{"", rasters.begin()->second}};
  return rasters;
}

}  // namespace frit::sim
