#pragma once

#include "forcing.hpp"
#include "region.hpp"

namespace frit::sim {

/// A leg is the time up to the target of `advance_to`, or to a row of a series before it. It is
/// counted down in whole ticks, so a run ends exactly on time in any precision.
constexpr std::int64_t ticks_per_leg = std::int64_t{1} << 52;

/// A time step, as tensor code on any rectangle of cells. A cell's arithmetic does not depend on
/// the rectangle, so every way to cut up a grid gives the same bits.
class Step {
 public:
  /// A rectangle's fields after a stage.
  struct Result {
    /// The conserved fields and the depth's remainder, if that is kept. The last stage adds the
    /// rest of `state_names`.
    Fields cells;
    /// For each open axis, the depth that the stage's share of the step brought in across its
    /// sides.
    Fields crossed;
  };

  /// `clock` holds the fastest wave in cells per unit of time, the ticks to go with the steps so
  /// far, the length of a tick, and then Forcing::leg.
  Step(const Setup& setup, const Fields& clock);

  /// Computes stage `number` on a rectangle of the block. `around` holds its conserved fields and
  /// then Stage::fixed, with ghost cells. `latest` and `start` are Result::cells of the stage
  /// before and of the step before.
  [[nodiscard]] Result stage(int number, int first_axis, const Region& place, const Fields& around,
                             const Fields& latest, const Fields& start) const;
  [[nodiscard]] Tensor next_counts() const;
  /// The flux of mass through the faces of the block along y and along x, from `around` it.
  [[nodiscard]] Fields discharges(const Fields& around) const;

  [[nodiscard]] const Tensor& rate() const { return rate_; }
  /// A column of Forcing in the middle of the step, where it has its mean.
  [[nodiscard]] Tensor given(int column) const;
  /// The same as the sum of two numbers, of which the first is constant through the leg.
  [[nodiscard]] Fields given_in_parts(int column) const;

 private:
  [[nodiscard]] Stage stage_on(const Region& place, const Fields& around, int first_axis) const;
  [[nodiscard]] FaceRules face_rules(const Region& place, int axis, const Sizes& faces) const;
  [[nodiscard]] std::optional<Tensor> supply(const Region& place, const Fields& fixed) const;
  [[nodiscard]] Tensor entry(Forcing::Row row, int column) const;

  const Setup& setup_;
  Fields forcing_;
  Tensor rate_, counts_, ticks_, dt_;
  Tensor before_end_;  ///< the time from the middle of the step to the end of the leg
};

/// The names of the fields that a run carries from step to step.
std::vector<std::string> state_names(const Setup& setup);

/// Each cell's fastest wave in cells per unit of time; infinite where it is not physical.
Tensor wave_rates(const Problem& problem, const std::array<double, 2>& spacing,
                  const Fields& cells);

}  // namespace frit::sim
