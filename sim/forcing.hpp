#pragma once

#include "series.hpp"
#include "setup.hpp"

namespace frit::sim {

/// All that drives the flow from outside, and changes with time: rain, sources and inflows. A leg
/// of the run passes no row of any series, so on the device each is a straight line.
class Forcing {
 public:
  /// The rows of the table that `leg` gives. Its columns are the time, the least rate of waves and
  /// then the series, all at the end of the leg. Rounding takes `lost` from `value`.
  enum Row : std::uint8_t { value, lost, slope };
  static constexpr int time_column = 0, least_rate_column = 1, rain_column = 2;

  /// Volumes of water.
  struct Supplied {
    double rain = 0, sources = 0;
  };

  /// Sets Stretch::series.
  Forcing(Setup& setup, Network& network);

  /// Refuses a span of time that some series does not cover.
  void require_cover(double from, double to) const;
  /// The first time after this one at which a series has a row.
  [[nodiscard]] double next_row(double time) const;

  /// For the device: the table and then, if there are sources or maps of rain, the depth per unit
  /// of time that they add to each cell at the end of the leg, and its slope.
  [[nodiscard]] Fields leg(double end, double duration);
  /// Between two times of the latest leg.
  [[nodiscard]] Supplied supplied(double from, double to) const;

  /// The column of a source's discharge.
  [[nodiscard]] int source_column(std::size_t number) const;
  /// Takes a series in the unit in which the problem gave it.
  void replace(int column, const Series& series);

 private:
  struct Column {
    Series series;
    std::string name;
    double scale = 1;  ///< to the device's unit
  };
  struct RainMap {
    Tensor rates;
    double total = 0, peak = 0;  ///< over the whole grid
  };

  void place_sources();
  const RainMap& rain_map(std::size_t number);
  [[nodiscard]] Trend trend(int column, double time) const;
  /// A rate of waves that the time step allows for before any cell shows it, since inflows, rain
  /// and sources can fill a dry grid. It is that of the time `before` the leg's end.
  [[nodiscard]] double least_rate(double before) const;
  [[nodiscard]] Fields planes();

  const Setup& setup_;
  Network& network_;
  std::vector<Column> columns_;
  double domain_cells_ = 0;  ///< of the whole grid
  /// The columns of the sources in each cell of the whole grid that has any.
  std::map<std::array<std::int64_t, 2>, std::vector<int>> wells_;
  std::map<std::size_t, RainMap> maps_;  ///< the two around the latest leg
  double end_ = 0;                       ///< of the latest leg
  Trend map_total_, map_peak_;           ///< there
};

}  // namespace frit::sim
