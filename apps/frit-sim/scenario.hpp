#pragma once

#include "network.hpp"
#include "settings.hpp"

namespace frit::sim {

/// Where the cells are. Everything is by axis: y, then x.
struct Grid {
  std::array<std::int64_t, 2> cells{};
  std::array<double, 2> size{};
  std::array<double, 2> origin{};  ///< the south-west corner

  [[nodiscard]] double spacing(int axis) const {
    return size.at(axis) / static_cast<double>(cells.at(axis));
  }
  [[nodiscard]] double centre(int axis, std::int64_t cell) const {
    return origin.at(axis) + (static_cast<double>(cell) + 0.5) * spacing(axis);
  }
};

struct Gauge {
  std::string name;
  std::array<std::int64_t, 2> cell{};
};

/// Times from 0 in equal steps, and the end.
struct Series {
  double interval = 0;
  double end = 0;

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] double at(std::int64_t number) const;
};

/// A field's first value in the cell at (y, x).
using Source = std::function<double(std::int64_t, std::int64_t)>;
using Sources = std::map<std::string, Source>;

struct Scenario {
  Problem problem;
  Grid grid;
  Sources initial;
  /// The bed as the solver takes it, with NaN outside the domain; in `initial` it is as it is
  /// shown.
  Source bed;
  double start_time = 0;  ///< where an earlier run ended; the series count from there
  std::vector<std::filesystem::path> files;  ///< that it was read from
  Series records, samples;                   ///< of the fields, and of the gauges
  std::vector<Gauge> gauges;
  bool max_depth = false;
  std::string picture;  ///< the field to draw at each record, if any
};

Scenario read_scenario(const std::filesystem::path& path);

/// Reads `initial` and `grid`, which a raster may stand in for.
void read_initial_state(const Setting& top, Scenario& scenario);
std::vector<std::string> preset_parameters(const Setting& preset);
Sources preset_sources(const Setting& initial, const Problem& problem, const Grid& grid);

}  // namespace frit::sim
