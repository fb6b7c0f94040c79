#pragma once

#include <frit/sim.hpp>

#include "planes.hpp"

namespace frit::sim {

/// Shallow water or an ideal gas, along one axis. The conserved fields are the mass, its momenta
/// along and across the axis and, for a gas, the energy. The primitive ones are the mass, the two
/// velocities and, for a gas, the pressure.
class Law {
 public:
  explicit Law(const Problem& problem);

  [[nodiscard]] bool is_gas() const { return is_gas_; }
  [[nodiscard]] double gravity() const { return gravity_; }

  [[nodiscard]] Fields primitive(const Fields& conserved) const;
  [[nodiscard]] Fields conserved(const Fields& primitive) const;
  [[nodiscard]] Fields flux(const Fields& conserved) const;

  // Of primitive fields.
  [[nodiscard]] Tensor pressure(const Fields& state) const;
  [[nodiscard]] Tensor sound(const Fields& state) const;
  /// The smallest of what must stay positive.
  [[nodiscard]] Tensor margin(const Fields& state) const;
  /// How fast the state falls where it has these slopes.
  [[nodiscard]] Fields decline(const Fields& state, const Fields& slopes) const;

 private:
  bool is_gas_;
  double gravity_, gamma_;
  double dry_depth_;  ///< 0 where no cell may be dry
};

/// The slowest and the fastest wave from a face.
struct Fan {
  Tensor slowest, fastest;
};
/// The extremes of the two sides' own waves, as the central-upwind scheme has them.
Fan outer_fan(const Law& law, const Fields& left, const Fields& right);
/// With estimates of the waves in between: two rarefactions for water, Roe's averages for a gas.
Fan estimated_fan(const Law& law, const Fields& left, const Fields& right);

/// The flux of Harten, Lax and van Leer between two primitive states.
struct HllFlux {
  HllFlux(const Law& law, const Fields& left, const Fields& right, const Fan& fan);
  [[nodiscard]] Fields total() const;

  Fields carried;   ///< all but the pressure's push on the momentum
  Tensor pressure;  ///< that push
};

/// Half the change across each cell, from the jumps at its faces: the generalised minmod limiter.
/// `reach` is half its parameter, and the largest share of a jump that the result may be.
Tensor half_slope(const Tensor& jumps, int axis, const Operand& reach);

}  // namespace frit::sim
