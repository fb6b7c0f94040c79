#include <frit/sim.hpp>

#include "bindings.hpp"

namespace frit::python {
namespace {

/// A kind, and the values of an inflow.
using Side = std::pair<int, std::map<std::string, double>>;

sim::Boundary boundary_of(const Side& side) {
  return {sim::Boundary::Kind(side.first), side.second};
}

sim::Problem make_problem(int equation, int scheme, double width, double height,
                          const std::vector<Side>& sides, std::optional<double> courant,
                          std::optional<double> gravity, double gamma, double manning, double rain,
                          double dry_depth) {
  return {.equation = sim::Equation(equation),
          .scheme = sim::Scheme(scheme),
          .size = {width, height},
          .west = boundary_of(sides.at(0)),
          .east = boundary_of(sides.at(1)),
          .south = boundary_of(sides.at(2)),
          .north = boundary_of(sides.at(3)),
          .courant = courant,
          .gravity = gravity,
          .gamma = gamma,
          .manning = manning,
          .rain = rain,
          .dry_depth = dry_depth};
}

}  // namespace

void bind_solver(nb::module_& module) {
  nb::class_<sim::Problem>(module, "Problem").def(nb::new_(&make_problem));
  nb::class_<sim::Solver>(module, "Solver")
      .def(
          "__init__",
          [](sim::Solver* self, const sim::Problem& problem, const NamedTensors& initial,
             const Device& device, DType precision, bool fast_math, bool tune, bool max_depth) {
            new (self)
                sim::Solver(problem, initial, {device, precision, fast_math, tune, max_depth});
          },
          Unlocked())
      .def("advance_to", &sim::Solver::advance_to, Unlocked())
      .def("time", &sim::Solver::time)
      .def("steps", &sim::Solver::steps)
      .def(
          "balance",
          [](const sim::Solver& self) {
            const sim::WaterBalance water = self.balance();
            return std::map<std::string, double>{{"start", water.start}, {"in", water.in},
                                                 {"rain", water.rain},   {"out", water.out},
                                                 {"end", water.end},     {"error", water.error()}};
          },
          Unlocked())
      .def("fields", &sim::Solver::fields, Unlocked());
}

}  // namespace frit::python
