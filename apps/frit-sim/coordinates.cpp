#include "coordinates.hpp"

#include <gdalwarper.h>
#include <ogr_spatialref.h>

#include <algorithm>
#include <cmath>

#include "gdal_support.hpp"
#include "units.hpp"

namespace frit::sim {
namespace {

/// A system without its vertical part, with x before y.
OGRSpatialReference in_plane(const std::string& system) {
  OGRSpatialReference reference(system.c_str());
  reference.StripVertical();
  reference.SetAxisMappingStrategy(OAMS_TRADITIONAL_GIS_ORDER);
  return reference;
}

std::string text_of(const OGRSpatialReference& reference) {
  char* letters = nullptr;
  reference.exportToWkt(&letters);
  const std::unique_ptr<char, decltype(&VSIFree)> owner(letters, VSIFree);
  return letters == nullptr ? "" : letters;
}

/// Takes boxes from one system to another.
class Transform {
 public:
  Transform(const std::string& from, const std::string& to) {
    if (!systems_differ(from, to)) return;
    const OGRSpatialReference source = in_plane(from), target = in_plane(to);
    way_.reset(OGRCreateCoordinateTransformation(&source, &target));
    if (!way_) reject("there is no way from {} to {}", name_of_system(from), name_of_system(to));
  }

  /// Its size and origin there. The size is negative if it has no place.
  [[nodiscard]] Grid operator()(Grid box) const {
    if (!way_) return box;
    constexpr int points_per_side = 21;
    std::array<double, 2> low{}, high{};
    if (way_->TransformBounds(box.origin[x_axis], box.origin[y_axis],
                              box.origin[x_axis] + box.size[x_axis],
                              box.origin[y_axis] + box.size[y_axis], &low[x_axis], &low[y_axis],
                              &high[x_axis], &high[y_axis], points_per_side) == 0 ||
        !std::isfinite(low[0] + low[1] + high[0] + high[1]))
      return {box.cells, {-1, -1}};
    // A box across the date line ends beyond it.
    if (high[x_axis] < low[x_axis]) high[x_axis] += 360;
    return {box.cells, {high[0] - low[0], high[1] - low[1]}, low};
  }

 private:
  std::shared_ptr<OGRCoordinateTransformation> way_;
};

/// The cells of a grid that a box touches, and `margin` more around them.
Block cells_under(const Grid& box, const Grid& grid, double margin) {
  Block block;
  for (const int axis : {y_axis, x_axis}) {
    if (box.size.at(axis) < 0) return {};
    const auto cell = [&](double place, double more) {
      return std::clamp((place - grid.origin.at(axis)) / grid.spacing(axis) + more, 0.0,
                        static_cast<double>(grid.cells.at(axis)));
    };
    block.first.at(axis) = std::llround(std::floor(cell(box.origin.at(axis), -margin)));
    block.extent.at(axis) =
        std::llround(std::ceil(cell(box.origin.at(axis) + box.size.at(axis), margin))) -
        block.first.at(axis);
  }
  return block;
}

std::vector<double> warp(const std::vector<double>& values, const Grid& from, const Grid& to,
                         GDALResampleAlg method) {
  constexpr double tolerance = 0.01;  // of a cell
  const Dataset source = create_dataset("MEM", "", from, GDT_Float64, NAN);
  const Dataset target = create_dataset("MEM", "", to, GDT_Float64, NAN);
  write_dataset(source, {{}, from.cells}, values);
  const std::unique_ptr<GDALWarpOptions, decltype(&GDALDestroyWarpOptions)> options(
      GDALCreateWarpOptions(), GDALDestroyWarpOptions);
  for (const char* option : {"INIT_DEST=NO_DATA", "XSCALE=1", "YSCALE=1"})
    options->papszWarpOptions = CSLAddString(options->papszWarpOptions, option);
  check_gdal(GDALReprojectImage(source.get(), nullptr, target.get(), nullptr, method, 0, tolerance,
                                nullptr, nullptr, options.get()) == CE_None,
             "cannot resample a raster");
  return read_dataset(target, {{}, to.cells});
}

}  // namespace

std::optional<std::string> system_named(const std::string& description) {
  if (description.empty()) return std::nullopt;
  start_gdal();
  OGRSpatialReference reference;
  if (reference.SetFromUserInput(description.c_str(),
                                 OGRSpatialReference::SET_FROM_USER_INPUT_LIMITATIONS_get()) !=
      OGRERR_NONE) {
    CPLStringList lines(CSLTokenizeString2(description.c_str(), "\r\n", 0));
    if (reference.importFromESRI(lines.List()) != OGRERR_NONE) return std::nullopt;
  }
  if (reference.IsProjected() == 0 && reference.IsGeographic() == 0) return std::nullopt;
  const SystemUnits units(text_of(reference));
  if (units.points_down || metres_in(units.heights) != 1) reference.StripVertical();
  return text_of(reference);
}

std::string name_of_system(const std::string& system) {
  const OGRSpatialReference reference = in_plane(system);
  return reference.GetName() == nullptr ? "an unnamed system" : reference.GetName();
}

bool is_projected_in_metres(const std::string& system) {
  const OGRSpatialReference reference = in_plane(system);
  return reference.IsProjected() != 0 && reference.GetLinearUnits() == 1;
}

bool is_distorted(const Grid& grid) {
  if (grid.system.empty() || !is_projected_in_metres(grid.system)) return false;
  const OGRSpatialReference plane = in_plane(grid.system);
  OGRSpatialReference globe;
  globe.CopyGeogCSFrom(&plane);
  globe.SetAxisMappingStrategy(OAMS_TRADITIONAL_GIS_ORDER);
  const std::unique_ptr<OGRCoordinateTransformation> way(
      OGRCreateCoordinateTransformation(&plane, &globe));
  constexpr double step = 100;
  const double x = grid.origin[x_axis] + grid.size[x_axis] / 2,
               y = grid.origin[y_axis] + grid.size[y_axis] / 2;
  std::array longitudes{x, x + step, x}, latitudes{y, y, y + step};
  if (!way || way->Transform(3, longitudes.data(), latitudes.data()) == 0) return false;
  const auto in_space = [&](int point) {
    const double longitude = longitudes.at(point) * globe.GetAngularUnits(),
                 latitude = latitudes.at(point) * globe.GetAngularUnits();
    return std::array{std::cos(latitude) * std::cos(longitude),
                      std::cos(latitude) * std::sin(longitude), std::sin(latitude)};
  };
  const auto is_wrong = [&](int point) {
    const auto from = in_space(0), to = in_space(point);
    const double length =
        globe.GetSemiMajor() * std::hypot(to[0] - from[0], to[1] - from[1], to[2] - from[2]);
    return std::abs(length / step - 1) > 0.05;
  };
  return is_wrong(1) || is_wrong(2);
}

bool systems_differ(const std::string& a, const std::string& b) {
  if (a.empty() || b.empty() || a == b) return false;
  const OGRSpatialReference other = in_plane(b);
  return in_plane(a).IsSame(&other) == 0;
}

std::string utm_zone_of(const Grid& grid) {
  const Grid box = Transform(grid.system, system_named("EPSG:4326").value())(grid);
  const double latitude = box.origin[y_axis] + box.size[y_axis] / 2;
  const double longitude = box.origin[x_axis] + box.size[x_axis] / 2;
  if (box.size[0] < 0 || !(std::abs(latitude) <= 90))
    reject("a raster in {} does not lie on the Earth", name_of_system(grid.system));
  const std::int64_t zone = (std::llround(std::floor((longitude + 180) / 6)) % 60 + 60) % 60 + 1;
  return system_named(fmt::format("EPSG:{}", (latitude < 0 ? 32700 : 32600) + zone)).value();
}

Grid reprojected(const Grid& grid, const std::string& system) {
  Grid box = Transform(grid.system, system)(grid);
  if (!(box.size[0] > 0))
    reject("a raster in {} has no place in {}", name_of_system(grid.system),
           name_of_system(system));
  const double cell = std::sqrt(box.spacing(y_axis) * box.spacing(x_axis));
  for (const int axis : {y_axis, x_axis}) {
    box.cells.at(axis) = std::max(std::llround(box.size.at(axis) / cell), 1LL);
    box.size.at(axis) = static_cast<double>(box.cells.at(axis)) * cell;
  }
  box.system = system;
  return box;
}

Block cells_within(const Grid& grid, const Grid& box, const Sides& sides) {
  const Transform transform(grid.system, box.system);
  Block block;
  for (const int axis : {y_axis, x_axis}) {
    const auto cells = static_cast<double>(box.cells.at(axis));
    std::array<double, 2> ends{0, cells};
    for (const int end : {0, 1}) {
      if (!sides.at(axis).at(end)) continue;
      Grid edge = grid;
      edge.origin.at(axis) += end * grid.size.at(axis);
      edge.size.at(axis) = 0;
      edge = transform(edge);
      const double innermost = edge.origin.at(axis) + (1 - end) * edge.size.at(axis);
      ends.at(end) = std::clamp((innermost - box.origin.at(axis)) / box.spacing(axis), 0.0, cells);
    }
    block.first.at(axis) = std::llround(ends[0]);
    block.extent.at(axis) = std::max(std::llround(ends[1]) - std::llround(ends[0]), 0LL);
  }
  return block;
}

std::optional<Plane> resampled(const Plane& plane, Grid from, Grid to, Resampling method) {
  const Transform transform(to.system, from.system);
  const Grid whole = transform(to);
  const bool reprojects = systems_differ(from.system, to.system);
  // Longitudes may run from 0 to 360.
  const bool is_east = whole.origin[x_axis] + whole.size[x_axis] < from.origin[x_axis];
  if (reprojects && is_east && in_plane(from.system).IsGeographic() != 0)
    from.origin[x_axis] -= 360;
  for (Grid* grid : {&from, &to}) grid->system = reprojects ? text_of(in_plane(grid->system)) : "";
  if (cells_under(whole, from, 0).size() == 0) return std::nullopt;
  const double coarsening = std::sqrt(whole.spacing(y_axis) / from.spacing(y_axis) *
                                      whole.spacing(x_axis) / from.spacing(x_axis));
  const GDALResampleAlg kernel =
      method == Resampling::smooth && coarsening < 1.25 ? GRA_Bilinear : GRA_Average;
  // Tiles that are fixed in the grid give every process the same bits, and bound the memory.
  const std::int64_t side = std::llround(std::clamp(1024 / coarsening, 1.0, 512.0));
  return [=](const Block& block) {
    std::vector<double> values(block.size(), NAN);
    const auto [first, extent] = block;
    for (std::int64_t y = first[y_axis] / side * side; y < first[y_axis] + extent[y_axis];
         y += side) {
      for (std::int64_t x = first[x_axis] / side * side; x < first[x_axis] + extent[x_axis];
           x += side) {
        const Block tile = overlap({{y, x}, {side, side}}, {{}, to.cells});
        const Block window = cells_under(transform(to.part(tile)), from, 2);
        if (window.size() == 0) continue;
        copy_overlap(warp(plane(window), from.part(window), to.part(tile), kernel).data(), tile,
                     values, block);
      }
    }
    return values;
  };
}

}  // namespace frit::sim
