#pragma once

#include <array>
#include <frit/error.hpp>
#include <frit/tensor.hpp>
#include <limits>
#include <optional>

/// Finite-volume solvers on a 2-D grid. Link frit::sim.
namespace frit::sim {

enum class Equation : std::uint8_t {
  shallow_water,  ///< fields h, hu and hv, and optionally bed, which is NaN outside the domain
  euler,          ///< fields rho, rho_u, rho_v and E
};

enum class Scheme : std::uint8_t { lxf, force, hll, hll2, kp07, kp07_split, waf };

struct Boundary {
  /// Water leaves by an outflow or a drain, and never enters there.
  enum class Kind : std::uint8_t { wall, periodic, outflow, inflow, drain };
  Kind kind = Kind::wall;
  /// Of an inflow, by field, or "surface" for h. A field that is left out follows the cells inside.
  /// A discharge of water across the side is delivered exactly.
  std::map<std::string, double> values;
};

struct Problem {
  Equation equation = Equation::shallow_water;
  Scheme scheme = Scheme::kp07;
  std::array<double, 2> size{1, 1};  ///< along x and y
  Boundary west, east, south, north;
  std::optional<double> courant;  ///< by default one that suits the scheme
  /// By default 9.81 for shallow water, and 0 for a gas, which it pulls towards the south.
  std::optional<double> gravity;
  double gamma = 1.4;
  double manning = 0;
  double rain = 0;          ///< depth per unit of time
  double dry_depth = 1e-6;  ///< shallower water is slowed down
};

struct SolverOptions {
  Device device;
  DType precision = f32;  ///< or f64
  bool fast_math = false;
  bool tune = false;
  bool max_depth = false;  ///< also keep the field "max_depth"
};

/// A step left a cell with a value that is not finite or not physical.
class BlowUp : public Error {
 public:
  using Error::Error;
};

/// Volumes of water, from the start of a run.
struct WaterBalance {
  double start = 0;
  double in = 0;   ///< as rain and through the sides
  double out = 0;  ///< through the sides
  double end = 0;
  double rain = 0;  ///< the part of `in` that fell as rain

  /// The water that the run has created, or lost if this is negative.
  [[nodiscard]] double error() const { return end - start - (in - out); }
};

class Stepper;

class Solver {
 public:
  /// The fields are [y, x] values at cell centres. Absent momenta are 0. A bed in f64 keeps its
  /// digits in either precision, and may be on any device.
  Solver(const Problem& problem, const NamedTensors& initial, const SolverOptions& options = {});
  Solver(Solver&&) noexcept;
  Solver& operator=(Solver&&) noexcept;
  ~Solver();

  /// Steps until exactly `time`, or until it has taken `max_steps`. Throws BlowUp.
  void advance_to(double time, std::int64_t max_steps = std::numeric_limits<std::int64_t>::max());

  [[nodiscard]] double time() const;
  [[nodiscard]] std::int64_t steps() const;
  /// They keep their values when the solver goes on.
  [[nodiscard]] NamedTensors fields() const;
  /// Up to now. A gas has none, and gives an InputError.
  [[nodiscard]] WaterBalance balance() const;

 private:
  std::unique_ptr<Stepper> stepper_;
};

}  // namespace frit::sim
