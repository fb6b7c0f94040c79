#pragma once

#include <cstdlib>
#include <fstream>
#include <string>

/// What the stand-ins for drivers share.
namespace stand_in {

inline std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

/// Adds a line to the file in FRIT_SIMULATOR_LOG, for a test to read.
inline void log(const char* event, unsigned long long number = 0) {
  std::ofstream(variable("FRIT_SIMULATOR_LOG"), std::ios::app) << event << ' ' << number << '\n';
}

}  // namespace stand_in
