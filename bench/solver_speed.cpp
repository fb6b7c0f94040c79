// Times the solvers on a periodic bump, with the time step computed at every step.
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <frit/frit.hpp>
#include <frit/sim.hpp>

namespace {

using frit::sim::Equation;
using frit::sim::Scheme;

struct Work {
  const char* name;
  Equation equation;
  Scheme scheme;
};

constexpr std::array<Work, 9> works{{{"lxf", Equation::shallow_water, Scheme::lxf},
                                     {"force", Equation::shallow_water, Scheme::force},
                                     {"hll", Equation::shallow_water, Scheme::hll},
                                     {"hll2", Equation::shallow_water, Scheme::hll2},
                                     {"kp07", Equation::shallow_water, Scheme::kp07},
                                     {"kp07-split", Equation::shallow_water, Scheme::kp07_split},
                                     {"waf", Equation::shallow_water, Scheme::waf},
                                     {"euler-kp07-split", Equation::euler, Scheme::kp07_split},
                                     {"euler-hll2", Equation::euler, Scheme::hll2}}};

double updates_per_second(const Work& work, std::int64_t side,
                          const frit::sim::SolverOptions& options) {
  const frit::sim::Boundary periodic{frit::sim::Boundary::Kind::periodic};
  const frit::Tensor along = frit::arange(side, frit::f32, options.device) / side - 0.5;
  const frit::Tensor profile = frit::exp(-50 * along * along);
  const frit::Tensor bump = 1 + 0.1 * profile * frit::expand_dims(profile, 1);
  frit::sim::Solver solver(
      {work.equation, work.scheme, {1, 1}, periodic, periodic, periodic, periodic},
      work.equation == Equation::euler ? frit::NamedTensors{{"rho", bump}, {"E", 2.5 * bump}}
                                       : frit::NamedTensors{{"h", bump}},
      options);
  constexpr double far = 1e3;
  constexpr double enough_seconds = 0.5;
  solver.advance_to(far, 4);
  for (std::int64_t steps = 2;; steps *= 2) {
    const auto start = std::chrono::steady_clock::now();
    solver.advance_to(far, steps);
    const std::chrono::duration<double> seconds = std::chrono::steady_clock::now() - start;
    if (seconds.count() > enough_seconds)
      return static_cast<double>(steps * side * side) / seconds.count();
  }
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 3) {
    std::fputs("usage: solver_speed SIDE f32|f64 [--fast-math] [--tune] [SCHEME]...\n", stderr);
    return 2;
  }
  std::vector<std::string> names(argv + 3, argv + argc);
  const frit::sim::SolverOptions options{
      .precision = std::string(argv[2]) == "f64" ? frit::f64 : frit::f32,
      .fast_math = std::erase(names, "--fast-math") > 0,
      .tune = std::erase(names, "--tune") > 0};
  for (const Work& work : works) {
    if (!names.empty() && std::find(names.begin(), names.end(), work.name) == names.end()) continue;
    std::printf("%s %.1f\n", work.name,
                updates_per_second(work, std::stoll(argv[1]), options) / 1e6);
  }
}
