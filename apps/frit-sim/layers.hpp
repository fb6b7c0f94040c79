#pragma once

#include "coordinates.hpp"
#include "rasters.hpp"
#include "settings.hpp"
#include "units.hpp"

namespace frit::sim {

/// A raster that a scenario names for a field.
struct Layer {
  /// Opens the file of a setting that is its name, or a table of "file", "variable", "unit" and
  /// `more_keys`.
  static Layer open(const Setting& setting, const std::string& field,
                    std::vector<std::string> more_keys = {});

  /// Where it lies, if that is in metres. Coordinates in doubt count only if the table `grid` has a
  /// size that bears them out.
  [[nodiscard]] std::optional<Grid> place(const Setting& grid) const;
  /// Whether its cells are those of `grid`, which was read from `table`.
  [[nodiscard]] bool fits(const Grid& grid, const Setting& table) const;
  [[noreturn]] void refuse_misfit(const Grid& grid, const Setting& table) const;
  /// What turns its values into SI.
  [[nodiscard]] double scale(Quantity quantity) const;
  /// The raster of another name in its file, if that has the same cells.
  [[nodiscard]] std::optional<Layer> companion(const std::string& name) const;

  /// Gives why a value cannot be right, or else nothing.
  using Objection = std::function<std::string(double)>;
  /// Its own cells of `values`, after `convert`. A cell that meets an objection is refused as it is
  /// read.
  [[nodiscard]] Plane converted(const Plane& values, const std::function<double(double)>& convert,
                                const Objection& objection = {}) const;
  /// Takes its own cells to those of a grid.
  [[nodiscard]] Plane on(const Grid& grid, const Setting& table, const Plane& values,
                         Resampling method) const;

  Setting setting;
  std::string field;
  std::shared_ptr<const Raster> raster;
  Rasters others;  ///< all of its file
};

/// The array of a field's name, in any letter case.
std::shared_ptr<const Raster> find_raster(const Rasters& rasters, const std::string& name);

/// Reads the table `grid`. What it leaves out comes from the first of the layers that has a place.
/// If that is reprojected, it still reaches the sides that are `open`.
Grid read_grid(const Setting& table, const std::map<std::string, Layer>& layers, const Sides& open);

}  // namespace frit::sim
