#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace frit::sim {

/// The metres in a unit of length, such as "ft" or "metres above sea level". No unit is metres.
std::optional<double> metres_in(const std::string& unit);

enum class Quantity : std::uint8_t { other, length, time, rate, discharge, discharge_per_width };
/// A unit of a quantity in SI, such as that of "mm/h" or "ft2 s-1". No unit is SI's own. A rate is
/// a depth of water per unit of time.
std::optional<double> in_si(Quantity quantity, const std::string& unit);
/// Some units that `in_si` knows, for a message.
std::string_view usual_units(Quantity quantity);

/// In metres a second. No rain was ever as heavy, so numbers above it are in some other unit.
constexpr double heaviest_rain = 2e-3;

/// The units of a coordinate system.
struct SystemUnits {
  /// Reads well-known text, or ArcInfo's form of a .prj file.
  explicit SystemUnits(const std::string& description);

  std::string plane;         ///< of x and y
  std::string heights;       ///< empty unless it says
  bool points_down = false;  ///< whether the vertical axis measures depths
};

}  // namespace frit::sim
