#pragma once

#include "integrator.hpp"

namespace frit::sim {

/// Where a run is in time.
struct Clock {
  double target = 0;  ///< the time that `advance_to` was last asked to reach
  double tick = 0;
  std::int64_t ticks_left = 0;
  std::int64_t steps = 0;
  double rate = 0;

  [[nodiscard]] double time() const { return target - static_cast<double>(ticks_left) * tick; }
};

/// What the water balance counts from, and has counted at the sides.
struct Books {
  double since = 0;   ///< the time
  double volume = 0;  ///< at that time
  std::vector<double> ledger;
};

/// All that a run needs beside its fields in order to go on with the same bits.
struct Progress {
  Clock clock;
  std::optional<Books> books;  ///< without them, the balance starts now
};

/// A Solver for one block of a grid. All processes of a network make the same calls.
class Stepper {
 public:
  /// `initial` covers the network's block. Without a network it is the whole grid.
  Stepper(const Problem& problem, const NamedTensors& initial, const SolverOptions& options,
          std::shared_ptr<Network> network = nullptr, const std::optional<Progress>& progress = {});

  void advance_to(double time, std::int64_t max_steps);
  [[nodiscard]] const Clock& clock() const { return clock_; }
  [[nodiscard]] Progress progress() const;
  [[nodiscard]] NamedTensors fields() const;
  /// The fields, with those that only a restart needs.
  [[nodiscard]] NamedTensors state() const;
  [[nodiscard]] WaterBalance balance() const;

 private:
  void measure_grid(const NamedTensors& initial, bool resumes);
  Fields adopt(const NamedTensors& initial);
  /// The names of the integrator's fields.
  [[nodiscard]] std::vector<std::string> state_names() const;
  [[nodiscard]] double cell_area() const { return setup_.spacing[0] * setup_.spacing[1]; }
  [[nodiscard]] double volume() const;
  void upload_clock();
  /// Describes the first cell of the grid where `faulty` holds, if there is one.
  std::optional<std::string> find_cell(const Tensor& faulty, const Fields& fields);
  [[noreturn]] void report_blow_up();

  Setup setup_;
  std::shared_ptr<Network> network_;
  std::optional<Ledger> ledger_;
  std::unique_ptr<Integrator> integrator_;
  Clock clock_;
  Books books_;              ///< without the ledger, which is on the device
  double domain_cells_ = 0;  ///< of the whole grid
};

}  // namespace frit::sim
