#pragma once

#include "integrator.hpp"
#include "section.hpp"

namespace frit::sim {

/// Where a run is in time.
struct Clock {
  double target = 0;  ///< the end of the leg
  double tick = 0;
  std::int64_t ticks_left = 0;
  std::int64_t steps = 0;
  double rate = 0;

  [[nodiscard]] double time() const { return target - static_cast<double>(ticks_left) * tick; }
  [[nodiscard]] bool is_at(double stop) const { return target == stop && ticks_left == 0; }
};

/// What the water balance counts from, and has counted.
struct Books {
  double volume = 0, soaked = 0;  ///< on the ground and in it, at the start
  double until = 0;               ///< the time up to which `supplied` counts
  Forcing::Supplied supplied;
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
  void set_rain(const Series& rain);
  void set_source(std::size_t number, const Series& discharge);
  /// `stretch` is a place in Setup::stretches.
  void set_inflow(std::size_t stretch, const std::string& name, const Series& value);

  [[nodiscard]] const Problem& problem() const { return setup_.problem; }
  /// Whether each cell of the block is in the domain.
  [[nodiscard]] const std::vector<bool>& inside() const { return setup_.inside; }
  /// Whether there are outlets, but no cell of the domain lies at any of them.
  [[nodiscard]] bool is_cut_off() const;
  [[nodiscard]] const Clock& clock() const { return clock_; }
  [[nodiscard]] Progress progress() const;
  [[nodiscard]] NamedTensors fields() const;
  /// The fields, with those that only a restart needs.
  [[nodiscard]] NamedTensors state() const;
  [[nodiscard]] WaterBalance balance() const;
  [[nodiscard]] Section section(const Polyline& points, std::string_view name) const;
  [[nodiscard]] std::vector<double> discharges_through(const std::vector<Section>& sections) const;

 private:
  void measure_grid(const NamedTensors& initial, bool resumes);
  Fields adopt(const NamedTensors& initial);
  void keep_remainder();
  void make_integrator(const Fields& fields);
  /// Of a field that is a depth, with its remainder; 0 if there is no such field.
  [[nodiscard]] double volume(const std::string& name) const;
  /// Ends the leg where the run is.
  void close_leg();
  void finish_leg(std::int64_t last_step);
  void replace(int column, const Series& series);
  void upload_clock();
  /// Describes the first cell of the grid where `faulty` holds, if there is one.
  std::optional<std::string> find_cell(const Tensor& faulty, const Fields& fields);
  [[noreturn]] void report_blow_up();

  Setup setup_;
  std::shared_ptr<Network> network_;
  std::optional<Forcing> forcing_;
  std::optional<Ledger> ledger_;
  std::unique_ptr<Integrator> integrator_;
  Clock clock_;
  Books books_;  ///< without the ledger, which is on the device
};

}  // namespace frit::sim
