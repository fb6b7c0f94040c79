#pragma once

#include "setup.hpp"

namespace frit::sim {

/// A leg is the time from the start of a call of `advance_to` to its target. It is counted down in
/// whole ticks, so a run ends exactly on time in any precision.
constexpr std::int64_t ticks_per_leg = std::int64_t{1} << 52;

/// A time step, as tensor code on any rectangle of cells. A cell's arithmetic does not depend on
/// the rectangle, so every way to cut up a grid gives the same bits.
class Step {
 public:
  /// A rectangle's fields after a stage.
  struct Result {
    /// The conserved fields and the depth's remainder, if that is kept. The last stage adds the
    /// maximum depth, if that is kept.
    Fields cells;
    /// For each open axis, the depth that the stage's share of the step brought in across its
    /// sides.
    Fields crossed;
  };

  /// `clock` holds the fastest wave in cells per unit of time, the ticks to go with the steps so
  /// far, and the length of a tick.
  Step(const Setup& setup, const Fields& clock);

  /// Computes stage `number` on a rectangle of the block. `around` holds its conserved fields and
  /// then Stage::fixed, with ghost cells. `latest` and `start` are Result::cells of the stage
  /// before and of the step before.
  [[nodiscard]] Result stage(int number, int first_axis, const Block& place, const Fields& around,
                             const Fields& latest, const Fields& start) const;
  [[nodiscard]] Tensor next_counts() const;

 private:
  [[nodiscard]] Stage stage_on(const Block& place, const Fields& around, int first_axis) const;

  const Setup& setup_;
  Tensor counts_, ticks_, dt_;
};

/// Each cell's fastest wave in cells per unit of time; infinite where it is not physical.
Tensor wave_rates(const Problem& problem, const std::array<double, 2>& spacing,
                  const Fields& cells);

}  // namespace frit::sim
