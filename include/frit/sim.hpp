#pragma once

#include <array>
#include <frit/error.hpp>
#include <frit/tensor.hpp>
#include <limits>
#include <optional>

/// Finite-volume solvers on a 2-D grid. Link frit::sim.
namespace frit::sim {

enum class Equation : std::uint8_t {
  shallow_water,  ///< fields h, hu and hv, and optionally bed
  euler,          ///< fields rho, rho_u, rho_v and E
};

enum class Scheme : std::uint8_t { lxf, force, hll, hll2, kp07, kp07_split, waf };

struct Boundary {
  enum class Kind : std::uint8_t { wall, periodic, outflow, inflow, drain };
  Kind kind = Kind::wall;
  /// Of an inflow, by field, or "surface" for h. A field that is left out follows the cells inside.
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

class Stepper;

class Solver {
 public:
  /// The fields are [y, x] values at cell centres. Absent momenta are 0.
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

 private:
  std::unique_ptr<Stepper> stepper_;
};

}  // namespace frit::sim
