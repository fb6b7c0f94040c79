#pragma once

#include <algorithm>
#include <cmath>
#include <frit/sim.hpp>

/// Looking up a time in a table.
namespace frit::sim {

/// The row that ends the interval in which `time` lies. A row's own time belongs to the interval
/// before it.
inline std::size_t row_after(const std::vector<double>& times, double time) {
  return std::lower_bound(times.begin() + 1, times.end() - 1, time) - times.begin();
}

/// How far `time` has come through the interval that `row` ends.
inline double share_of(const std::vector<double>& times, std::size_t row, double time) {
  return std::clamp((time - times[row - 1]) / (times[row] - times[row - 1]), 0.0, 1.0);
}

/// A value at some time, and how fast it was changing up to then.
struct Trend {
  double value = 0, slope = 0;

  [[nodiscard]] double before(double duration) const { return value - slope * duration; }
};

inline Trend line_at(const Series& series, double time) {
  const auto& [times, values] = series;
  if (times.empty()) return {values[0]};
  const std::size_t row = row_after(times, time);
  return {std::lerp(values[row - 1], values[row], share_of(times, row, time)),
          (values[row] - values[row - 1]) / (times[row] - times[row - 1])};
}

/// Whether `time` comes after `limit` by more than rounding.
inline bool is_past(double time, double limit) { return time > limit + 1e-12 * std::abs(limit); }

}  // namespace frit::sim
