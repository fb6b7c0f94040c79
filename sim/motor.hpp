#pragma once

#include "step.hpp"

namespace frit::sim {

/// What a motor needs and does not change.
struct Setup {
  Problem problem;
  SolverOptions options;
  std::array<double, 2> spacing{};
  std::optional<Tensor> fixed;  ///< as in Stage
  double arriving_speed = 0;
};

/// Uploaded, so that no kernel is compiled for the value.
inline Tensor scalar_of(double value, const SolverOptions& options) {
  const auto single = static_cast<float>(value);
  return tensor(options.precision == f32 ? static_cast<const void*>(&single) : &value, 1, {},
                options.precision, options.device);
}

/// Holds a block's fields on the device, and queues steps.
class Motor {
 public:
  virtual ~Motor() = default;
  virtual void step(int first_axis) = 0;
  /// The conserved fields, and the maximum depth if that is kept.
  [[nodiscard]] virtual Fields fields() const = 0;

  Tensor rate, counts, tick;  ///< as Step takes them
};

/// For a block that is the whole grid: a step is one submission, and the host does not wait.
std::unique_ptr<Motor> whole_motor(const Setup& setup, const Fields& fields);
/// For a block with neighbours: it computes its interior while their cells are on the way.
std::unique_ptr<Motor> block_motor(const Setup& setup, const Fields& fields, Network& network);

}  // namespace frit::sim
