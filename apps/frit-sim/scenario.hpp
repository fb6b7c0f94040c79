#pragma once

#include "coordinates.hpp"
#include "section.hpp"
#include "series_input.hpp"

namespace frit::sim {

struct Gauge {
  std::string name;
  std::array<std::int64_t, 2> cell{};
};

struct NamedLine {
  std::string name;
  Polyline points;
};

/// Times from 0 in equal steps, and the end.
struct Schedule {
  double interval = 0;
  double end = 0;

  [[nodiscard]] std::int64_t size() const;
  [[nodiscard]] double at(std::int64_t number) const;
};

struct Scenario {
  Problem problem;  ///< without the maps of rain, which each process reads for its block
  std::function<Plane(std::size_t number)> rain_map;
  Grid grid;
  Planes initial;
  /// The bed as the solver takes it, with NaN outside the domain; in `initial` it is as it is
  /// shown.
  Plane bed;
  Planes ground;  ///< the maps of roughness and of the soil
  Timeline timeline;
  std::vector<std::filesystem::path> files;  ///< that it was read from

  Schedule records, samples;        ///< of the fields, and of the gauges and sections
  std::vector<std::string> fields;  ///< in each record
  std::vector<Gauge> gauges;
  std::vector<NamedLine> sections;
  std::vector<std::string> maps;      ///< in the output
  std::vector<std::string> geotiffs;  ///< those of them that also get a file of their own
  double flood_depth = SolverOptions().flood_depth;
  bool compress = false;
  std::string picture;  ///< the field to draw at each record, or "flood", if any

  [[nodiscard]] bool keeps(const std::string& map) const;
};

/// The names of all maps that a run can keep.
std::vector<std::string> map_names();

Scenario read_scenario(const std::filesystem::path& path);

/// Reads `initial`, `domain` and `grid`, which a raster may stand in for.
void read_initial_state(const Setting& top, Scenario& scenario);
/// The sides that are not walls all along.
Sides open_sides(const Setting& top);
/// Reads `boundary`, `openings` and `sources`.
void read_inflows(const Setting& top, Scenario& scenario);
/// Reads `manning`, `infiltration` and `rain`.
void read_ground_and_rain(const Setting& top, Scenario& scenario);
std::vector<std::string> preset_parameters(const Setting& preset);
Planes preset_fields(const Setting& initial, const Problem& problem, const Grid& grid);

}  // namespace frit::sim
