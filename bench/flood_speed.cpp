// Times kp07 on a valley: plain, with all that a flood study uses, and with most of it dry.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <frit/frit.hpp>
#include <frit/sim.hpp>

namespace {

using frit::Tensor;
using frit::sim::Boundary;

struct Study {
  frit::sim::Problem problem;
  frit::NamedTensors initial;
  frit::sim::SolverOptions options;
};

/// A winding valley that falls to the east, with water in `wet_share` of its width.
Study valley(std::int64_t side, double wet_share) {
  const Tensor x = (frit::arange(side, frit::f32) + 0.5) / side, y = frit::expand_dims(x, 1);
  const Tensor across = frit::abs(y - 0.5 - 0.15 * frit::sin(6.28 * x));
  const Tensor bed = 40 * across - 2 * x;
  const double length = 5.0 * static_cast<double>(side);
  return {{.size = {length, length},
           .west = {Boundary::Kind::outflow},
           .east = {Boundary::Kind::drain},
           .manning = 0.03},
          {{"h", frit::maximum(40 * (wet_share / 2 - across), 0)}, {"bed", bed}}};
}

Study level(std::int64_t side) {
  Study study = valley(side, 2);
  const Boundary periodic{Boundary::Kind::periodic};
  study.problem = {.size = study.problem.size,
                   .west = periodic,
                   .east = periodic,
                   .south = periodic,
                   .north = periodic};
  study.initial.erase("bed");
  return study;
}

Study with_everything(Study study, bool rains) {
  const Tensor ones = frit::ones(study.initial.at("h").shape());
  const double length = study.problem.size[0];
  const std::vector<double> times{0, 1e6};
  study.problem.manning = 0;
  study.problem.sources = {{length / 2, length / 2, {times, {10, 20}}}};
  study.problem.openings = {{frit::sim::Side::west,
                             0.48 * length,
                             0.52 * length,
                             {Boundary::Kind::inflow, {{"discharge", {times, {50, 90}}}}}}};
  if (rains) study.problem.rain_maps = {times, [=](std::size_t) { return 1e-5 * ones; }};
  study.initial.insert({{"manning", 0.03 * ones},
                        {"conductivity", 1e-6 * ones},
                        {"suction", 0.1 * ones},
                        {"moisture_deficit", 0.3 * ones}});
  study.options.max_depth = study.options.max_level = study.options.max_speed = true;
  study.options.max_hazard = study.options.arrival_time = true;
  return study;
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("usage: flood_speed SIDE\n", stderr);
    return 2;
  }
  const std::int64_t side = std::stoll(argv[1]);
  const std::vector<std::pair<const char*, Study>> studies{
      {"level, periodic", level(side)},
      {"terrain, wet", valley(side, 2)},
      {"terrain, 90% dry", valley(side, 0.1)},
      {"everything, wet", with_everything(valley(side, 2), true)},
      {"everything but rain, 90% dry", with_everything(valley(side, 0.1), false)}};
  constexpr double far = 1e5;
  constexpr std::int64_t steps = 24, rounds = 5;
  std::vector<frit::sim::Solver> solvers;
  for (const auto& [name, study] : studies)
    solvers.emplace_back(study.problem, study.initial, study.options).advance_to(far, 8);
  // They take turns, so that all meet the same load of the machine.
  std::vector<double> best(studies.size());
  for (int round = 0; round < rounds; ++round) {
    for (std::size_t i = 0; i < solvers.size(); ++i) {
      const auto start = std::chrono::steady_clock::now();
      solvers[i].advance_to(far, steps);
      const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
      best[i] = std::max(best[i], static_cast<double>(steps * side * side) / seconds.count());
    }
  }
  for (std::size_t i = 0; i < studies.size(); ++i)
    std::printf("%s: %.1f\n", studies[i].first, best[i] / 1e6);
}
