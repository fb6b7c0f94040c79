#pragma once

#include "scenario.hpp"
#include "stepper.hpp"

namespace frit::sim {

/// A run between two steps. Its file is NetCDF, so that it can be written and read in parts.
struct Checkpoint {
  Planes fields;
  Progress progress;
  std::int64_t records = 0, samples = 0;  ///< written so far
  double start_time = 0;                  ///< in the output
  std::vector<double> checksums;          ///< of the fields that the run began with

  void save(const std::filesystem::path& path, const Scenario& scenario, DType precision) const;
  /// Refuses one from another scenario or precision.
  static Checkpoint load(const std::filesystem::path& path, const Scenario& scenario,
                         DType precision, const std::vector<double>& checksums);
};

/// Of a field of which each process gives its block. It is the same however the grid is cut up.
double checksum_of(const std::vector<double>& values, Network& network);

}  // namespace frit::sim
