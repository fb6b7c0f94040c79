#pragma once

#include <frit/sim.hpp>

#include "planes.hpp"

namespace frit::sim {

/// The conservation law of shallow water or an ideal gas, along one axis. The conserved fields are
/// the mass, its momenta along and across the axis and, for a gas, the energy. The primitive ones
/// are the mass, the two velocities and, for a gas, the pressure.
class Law {
 public:
  explicit Law(const Problem& problem);

  [[nodiscard]] bool is_gas() const { return is_gas_; }
  [[nodiscard]] double gravity() const { return gravity_; }

  [[nodiscard]] Fields primitive(const Fields& conserved) const;
  [[nodiscard]] Fields conserved(const Fields& primitive) const;
  [[nodiscard]] Fields flux(const Fields& conserved) const;

  /// The pressure of primitive fields.
  [[nodiscard]] Tensor pressure(const Fields& state) const;
  /// The speed of sound, or of gravity waves in water, from primitive fields.
  [[nodiscard]] Tensor sound(const Fields& state) const;
  /// The smallest of those primitive fields that must stay positive: mass, and a gas's pressure.
  [[nodiscard]] Tensor margin(const Fields& state) const;
  /// Minus the time derivative of primitive fields that have these slopes along the axis.
  [[nodiscard]] Fields decline(const Fields& state, const Fields& slopes) const;

 private:
  bool is_gas_;
  double gravity_, gamma_;
  double dry_depth_;  ///< 0 where no cell may be dry
};

/// The speeds of the slowest and the fastest wave that leave a face between two cells.
struct Fan {
  Tensor slowest, fastest;
};
/// Bounds a face's waves by the extreme wave speeds of its two sides, as central-upwind schemes do.
Fan outer_fan(const Law& law, const Fields& left, const Fields& right);
/// Bounds a face's waves with an estimate of the state between its two sides: two rarefactions for
/// water, Roe's averages for a gas.
Fan estimated_fan(const Law& law, const Fields& left, const Fields& right);

/// The flux of Harten, Lax and van Leer between two primitive states.
struct HllFlux {
  HllFlux(const Law& law, const Fields& left, const Fields& right, const Fan& fan);
  [[nodiscard]] Fields total() const;

  Fields carried;   ///< the flux without the pressure term of the momentum
  Tensor pressure;  ///< the pressure term of the momentum's flux
};

/// Half the change across each cell, from the jumps at its faces: the generalised minmod limiter.
/// `reach` is half its parameter, and the largest share of a jump that the result may be.
Tensor half_slope(const Tensor& jumps, int axis, const Operand& reach);

}  // namespace frit::sim
