#pragma once

#include "step.hpp"

namespace frit::sim {

/// The constants of a run, which an Integrator reads.
struct Setup {
  Problem problem;
  SolverOptions options;
  std::array<double, 2> spacing{};
  std::optional<Tensor> fixed;  ///< the field that never changes; see Stage::fixed
  double arriving_speed = 0;
};

/// A number as a tensor in the solver's precision. It is uploaded as data, so that no kernel is
/// compiled for each value.
inline Tensor scalar_of(double value, const SolverOptions& options) {
  const auto single = static_cast<float>(value);
  return tensor(options.precision == f32 ? static_cast<const void*>(&single) : &value, 1, {},
                options.precision, options.device);
}

/// A time integrator: it holds a block's fields on the device, and queues time steps on them.
class Integrator {
 public:
  virtual ~Integrator() = default;
  virtual void step(int first_axis) = 0;
  /// The conserved fields, and the maximum depth if that is kept.
  [[nodiscard]] virtual Fields fields() const = 0;

  Tensor rate;    ///< the fastest wave, in cells per unit of time
  Tensor counts;  ///< the ticks to go, and the steps so far
  Tensor tick;    ///< the length of a tick in time
};

/// Integrates a block that is the whole grid. A step is one submission, and the host does not wait.
std::unique_ptr<Integrator> whole_grid_integrator(const Setup& setup, const Fields& fields);
/// Integrates a block with neighbours. It computes the interior while their cells are on the way.
std::unique_ptr<Integrator> block_integrator(const Setup& setup, const Fields& fields,
                                             Network& network);

}  // namespace frit::sim
