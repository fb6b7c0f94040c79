#pragma once

#include "network.hpp"

namespace frit::sim {

/// A leg is the time from the start of a call of `advance_to` to its target. It is counted down in
/// whole ticks, so a run ends exactly on time in any precision.
constexpr std::int64_t ticks_per_leg = std::int64_t{1} << 52;

/// A time step, as tensor code on any rectangle of cells. A cell's arithmetic does not depend on
/// the rectangle, so every way to cut up a grid gives the same bits.
class Step {
 public:
  /// `rate` is the fastest wave in cells per unit of time, `counts` holds the ticks to go and the
  /// steps so far, and `tick` is the length of a tick.
  Step(const Problem& problem, const std::array<double, 2>& spacing, double arriving_speed,
       const Tensor& rate, const Tensor& counts, const Tensor& tick);

  /// The fields after stage `number`. `cells` holds the conserved fields and then Stage::fixed, if
  /// any, with ghost cells. `start` holds the fields from before the step, and then the maximum
  /// depth if that is kept.
  [[nodiscard]] Fields stage(int number, int first_axis, Fields cells, const Fields& start) const;
  [[nodiscard]] Tensor next_counts() const;

 private:
  const Problem& problem_;
  std::array<double, 2> spacing_;
  Tensor counts_, ticks_, dt_;
};

/// Each cell's fastest wave in cells per unit of time; infinite where it is not physical.
Tensor wave_rates(const Problem& problem, const std::array<double, 2>& spacing,
                  const Fields& cells);

}  // namespace frit::sim
