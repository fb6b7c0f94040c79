#pragma once

#include "integrator.hpp"

namespace frit::sim {

/// All that a run needs beside its fields in order to go on with the same bits.
struct Clock {
  double target = 0;  ///< the time that `advance_to` was last asked to reach
  double tick = 0;
  std::int64_t ticks_left = 0;
  std::int64_t steps = 0;
  double rate = 0;

  [[nodiscard]] double time() const { return target - static_cast<double>(ticks_left) * tick; }
};

/// A Solver for one block of a grid. All processes of a network make the same calls.
class Stepper {
 public:
  /// `initial` covers the network's block. Without a network it is the whole grid.
  Stepper(const Problem& problem, const NamedTensors& initial, const SolverOptions& options,
          std::shared_ptr<Network> network = nullptr, const std::optional<Clock>& clock = {});

  void advance_to(double time, std::int64_t max_steps);
  [[nodiscard]] const Clock& clock() const { return clock_; }
  [[nodiscard]] NamedTensors fields() const;

 private:
  Fields adopt(const NamedTensors& initial);
  void upload_clock();
  /// Describes the first cell of the grid where `faulty` holds, if there is one.
  std::optional<std::string> find_cell(const Tensor& faulty, const Fields& fields);
  [[noreturn]] void report_blow_up();

  Setup setup_;
  std::shared_ptr<Network> network_;
  std::unique_ptr<Integrator> integrator_;
  Clock clock_;
};

}  // namespace frit::sim
