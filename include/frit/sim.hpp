#pragma once

#include <array>
#include <frit/error.hpp>
#include <frit/ops.hpp>
#include <frit/tensor.hpp>
#include <functional>
#include <limits>
#include <optional>

/// Finite-volume solvers on a 2-D grid. Link frit::sim.
namespace frit::sim {

enum class Equation : std::uint8_t {
  shallow_water,  ///< fields h, hu and hv, and optionally bed, which is NaN outside the domain
  euler,          ///< fields rho, rho_u, rho_v and E
};

enum class Scheme : std::uint8_t { lxf, force, hll, hll2, kp07, kp07_split, waf };

/// A value in time: a constant, or a table that is linear between its rows. A table must cover the
/// run, and a step ends on each of its rows.
struct Series {
  Series(double value = 0) : values{value} {}
  Series(std::vector<double> row_times, std::vector<double> row_values)
      : times(std::move(row_times)), values(std::move(row_values)) {}

  std::vector<double> times;  ///< rising; none for a constant
  std::vector<double> values;
};

enum class Side : std::uint8_t { west, east, south, north };

struct Boundary {
  /// Water leaves by an outflow, a drain or a free outfall, and never enters there.
  enum class Kind : std::uint8_t { wall, periodic, outflow, inflow, drain, outfall };
  Kind kind = Kind::wall;
  /// Of an inflow, by field, or "surface" for h. A field that is left out follows the cells inside.
  /// A discharge of water across the side is delivered exactly. It is hu or hv, or else
  /// "discharge", the volume per unit of time that comes in over the whole boundary.
  std::map<std::string, Series> values;
  std::optional<double> slope;  ///< of the ground beyond a drain; by default it is fitted
};

/// A part of a side with a boundary of its own.
struct Opening {
  Side side = Side::west;
  double from = 0, to = 0;  ///< the coordinates of its ends along the side
  Boundary boundary;
};

/// Water that wells up in the cell at a point.
struct PointSource {
  double x = 0, y = 0;
  Series discharge;  ///< volume per unit of time
};

/// Rain that differs from cell to cell, and is linear in time between its maps.
struct RainMaps {
  std::vector<double> times;
  /// Gives the [y, x] depths per unit of time at times[number], when the run comes to need them.
  std::function<Tensor(std::size_t number)> map;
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
  Series rain;                     ///< depth per unit of time
  double dry_depth = 1e-6;         ///< shallower water is slowed down
  std::array<double, 2> origin{};  ///< x and y of the south-west corner
  std::vector<Opening> openings;
  std::vector<PointSource> sources;
  RainMaps rain_maps;  ///< they add to `rain`
};

struct SolverOptions {
  Device device;
  DType precision = f32;  ///< or f64
  bool fast_math = false;
  bool tune = false;
  /// Each also keeps the field of its name. The hazard is depth * (speed + 0.5).
  bool max_depth = false, max_level = false, max_speed = false, max_hazard = false;
  bool arrival_time = false;
  /// A cell is flooded while it is deeper. Only then does it count for the four fields after
  /// max_depth; max_level and arrival_time are NaN where it never was.
  double flood_depth = 0.01;
  /// Whether kp07 passes over the tiles of a large grid that no water can reach. No bit changes.
  bool skip_dry_tiles = true;
};

/// A step left a cell with a value that is not finite or not physical.
class BlowUp : public Error {
 public:
  using Error::Error;
};

/// Volumes of water, from the start of a run.
struct WaterBalance {
  double start = 0;
  double in = 0;   ///< as rain, from sources and through the sides
  double out = 0;  ///< through the sides and into the ground
  double end = 0;
  double rain = 0;          ///< the part of `in` that fell as rain
  double infiltration = 0;  ///< the part of `out` that went into the ground

  /// The water that the run has created, or lost if this is negative.
  [[nodiscard]] double error() const { return end - start - (in - out); }
};

class Stepper;

class Solver {
 public:
  /// The fields are [y, x] values at cell centres. Absent momenta are 0. A bed in f64 keeps its
  /// digits in either precision, and may be on any device. Beside the fields may stand maps of the
  /// ground: "manning", in place of the problem's, and Green and Ampt's "conductivity", "suction"
  /// and "moisture_deficit". Those three add the field "infiltration", the depth that has soaked
  /// in.
  Solver(const Problem& problem, const NamedTensors& initial, const SolverOptions& options = {});
  Solver(Solver&&) noexcept;
  Solver& operator=(Solver&&) noexcept;
  ~Solver();

  /// Steps until exactly `time`, or until it has taken `max_steps`. Throws BlowUp.
  void advance_to(double time, std::int64_t max_steps = std::numeric_limits<std::int64_t>::max());

  // Each holds from now on, and compiles nothing; only the first rain of a solver without any does.
  // A boundary keeps its kind and the names of its values.
  void set_rain(const Series& rain);
  void set_source(std::size_t number, const Series& discharge);
  void set_boundary(Side side, const std::string& name, const Series& value);
  void set_opening(std::size_t number, const std::string& name, const Series& value);

  [[nodiscard]] double time() const;
  [[nodiscard]] std::int64_t steps() const;
  /// They keep their values when the solver goes on.
  [[nodiscard]] NamedTensors fields() const;
  /// Up to now. A gas has none, and gives an InputError.
  [[nodiscard]] WaterBalance balance() const;
  /// The volume per unit of time that now crosses a line through these points, each {x, y}. It is
  /// positive if the line runs from the left bank to the right one, as seen downstream.
  [[nodiscard]] double discharge_through(const std::vector<std::array<double, 2>>& points) const;

 private:
  std::unique_ptr<Stepper> stepper_;
};

}  // namespace frit::sim
