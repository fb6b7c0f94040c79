#pragma once

#include "scenario.hpp"
#include "stepper.hpp"

namespace frit::sim {

/// A run between two steps. Its file is a .npz.
struct Checkpoint {
  NamedTensors fields;  ///< of the whole grid, with the bed
  Progress progress;
  std::int64_t records = 0, samples = 0;  ///< written so far
  double start_time = 0;                  ///< in the output

  void save(const std::filesystem::path& path, const Scenario& scenario) const;
  /// Refuses one from another scenario or precision.
  static Checkpoint load(const std::filesystem::path& path, const Scenario& scenario,
                         DType precision);
};

}  // namespace frit::sim
