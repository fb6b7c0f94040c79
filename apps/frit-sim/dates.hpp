#pragma once

#include <optional>
#include <string>

namespace frit::sim {

struct Date {
  double seconds = 0;            ///< from 1970, on its own clock
  std::optional<double> offset;  ///< of that clock from UTC, if it names one

  [[nodiscard]] double utc() const { return seconds - offset.value_or(0); }
};

/// Reads a date with the year first, or day.month.year, and a time of day and a zone if they
/// follow.
std::optional<Date> parse_date(const std::string& text);
/// As "2024-03-01 06:00:00".
std::string format_date(double seconds);

/// What the numbers along an axis of time mean in the CF conventions.
struct TimeUnit {
  double seconds = 1;
  std::optional<Date> since;
};
/// Reads "hours since 2024-03-01", or "hours".
std::optional<TimeUnit> parse_time_unit(const std::string& text);

}  // namespace frit::sim
