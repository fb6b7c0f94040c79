#pragma once

#include <optional>
#include <string>

namespace frit::sim {

/// The metres in a unit of length, such as "ft" or "metres above sea level". No unit is metres.
std::optional<double> metres_in(const std::string& unit);
/// The square metres a second in a unit of discharge per width, such as "ft2 s-1".
std::optional<double> square_metres_a_second_in(const std::string& unit);

/// The units of a coordinate system.
struct SystemUnits {
  /// Reads well-known text, or ArcInfo's form of a .prj file.
  explicit SystemUnits(const std::string& description);

  std::string plane;         ///< of x and y
  std::string heights;       ///< empty unless it says
  bool points_down = false;  ///< whether the vertical axis measures depths
};

}  // namespace frit::sim
