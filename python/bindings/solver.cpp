#include <frit/sim.hpp>

#include "bindings.hpp"

namespace frit::python {
namespace {

/// The times and the values.
using Table = std::pair<std::vector<double>, std::vector<double>>;

sim::Series series_of(const Table& table) { return {table.first, table.second}; }

sim::Boundary make_boundary(int kind, const std::map<std::string, Table>& values,
                            std::optional<double> slope) {
  sim::Boundary boundary{sim::Boundary::Kind(kind), {}, slope};
  for (const auto& [name, table] : values) boundary.values[name] = series_of(table);
  return boundary;
}

sim::Problem make_problem(int equation, int scheme, double width, double height,
                          const std::vector<sim::Boundary>& sides, std::optional<double> courant,
                          std::optional<double> gravity, double gamma, double manning,
                          const Table& rain, double dry_depth, double west, double south) {
  return {.equation = sim::Equation(equation),
          .scheme = sim::Scheme(scheme),
          .size = {width, height},
          .west = sides.at(0),
          .east = sides.at(1),
          .south = sides.at(2),
          .north = sides.at(3),
          .courant = courant,
          .gravity = gravity,
          .gamma = gamma,
          .manning = manning,
          .rain = series_of(rain),
          .dry_depth = dry_depth,
          .origin = {west, south}};
}

void bind_problem(nb::module_& module) {
  nb::class_<sim::Boundary>(module, "Boundary").def(nb::new_(&make_boundary));
  nb::class_<sim::Problem>(module, "Problem")
      .def(nb::new_(&make_problem))
      .def("add_opening",
           [](sim::Problem& self, int side, double from, double to, const sim::Boundary& boundary) {
             self.openings.push_back({sim::Side(side), from, to, boundary});
           })
      .def("add_source",
           [](sim::Problem& self, double x, double y, const Table& discharge) {
             self.sources.push_back({x, y, series_of(discharge)});
           })
      .def("set_rain_maps", [](sim::Problem& self, const std::vector<double>& times,
                               const std::vector<Tensor>& maps) {
        self.rain_maps = {times, [maps](std::size_t number) { return maps.at(number); }};
      });
}

}  // namespace

void bind_solver(nb::module_& module) {
  bind_problem(module);
  nb::class_<sim::Solver>(module, "Solver")
      .def(
          "__init__",
          [](sim::Solver* self, const sim::Problem& problem, const NamedTensors& initial,
             const Device& device, DType precision, bool fast_math, bool tune, bool max_depth,
             bool max_level, bool max_speed, bool max_hazard, bool arrival_time,
             double flood_depth) {
            new (self) sim::Solver(problem, initial,
                                   {device, precision, fast_math, tune, max_depth, max_level,
                                    max_speed, max_hazard, arrival_time, flood_depth});
          },
          Unlocked())
      .def(
          "set_rain", [](sim::Solver& self, const Table& rain) { self.set_rain(series_of(rain)); },
          Unlocked())
      .def(
          "set_source",
          [](sim::Solver& self, std::size_t number, const Table& discharge) {
            self.set_source(number, series_of(discharge));
          },
          Unlocked())
      .def(
          "set_boundary",
          [](sim::Solver& self, int side, const std::string& name, const Table& value) {
            self.set_boundary(sim::Side(side), name, series_of(value));
          },
          Unlocked())
      .def(
          "set_opening",
          [](sim::Solver& self, std::size_t number, const std::string& name, const Table& value) {
            self.set_opening(number, name, series_of(value));
          },
          Unlocked())
      .def(
          "discharge_through",
          [](const sim::Solver& self, const std::vector<std::pair<double, double>>& points) {
            std::vector<std::array<double, 2>> line;
            for (const auto& [x, y] : points) line.push_back({x, y});
            return self.discharge_through(line);
          },
          Unlocked())
      .def("advance_to", &sim::Solver::advance_to, Unlocked())
      .def("time", &sim::Solver::time)
      .def("steps", &sim::Solver::steps)
      .def(
          "balance",
          [](const sim::Solver& self) {
            const sim::WaterBalance water = self.balance();
            return std::map<std::string, double>{{"start", water.start},
                                                 {"in", water.in},
                                                 {"rain", water.rain},
                                                 {"out", water.out},
                                                 {"end", water.end},
                                                 {"error", water.error()},
                                                 {"infiltration", water.infiltration}};
          },
          Unlocked())
      .def("fields", &sim::Solver::fields, Unlocked());
}

}  // namespace frit::python
