#pragma once

#include "settings.hpp"
#include "units.hpp"

namespace frit::sim {

/// When a run takes place. Its series and its output count seconds from time 0.
struct Timeline {
  std::optional<Date> date;  ///< of time 0
  double start = 0;          ///< where an earlier run ended; the solver's clock is 0 there
  double duration = 0;

  /// Whether a time of the solver's clock lies after the start, or before the end, by more than
  /// rounding.
  [[nodiscard]] bool starts_late(double time) const { return time > slack(); }
  [[nodiscard]] bool ends_early(double time) const { return time < duration - slack(); }
  /// A time of the solver's clock as users give it.
  [[nodiscard]] std::string describe(double time) const;
  /// Stretches times that cover the run but for rounding, so that they do.
  void fit(std::vector<double>& times) const;

 private:
  [[nodiscard]] double slack() const { return 1e-9 * duration; }
};

/// The setting that names a file: `setting` itself, or its key "file" if it is a table.
Setting file_in(const Setting& setting);

/// Reads a number, or a CSV file that covers the run. The result is in SI, by the solver's clock.
Series read_series(const Setting& setting, Quantity quantity, const Timeline& timeline,
                   bool may_be_negative);

}  // namespace frit::sim
