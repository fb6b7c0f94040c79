// The solvers on every device. tests/python/test_solvers.py measures the schemes themselves.
#include <cmath>
#include <frit/sim.hpp>
#include <numeric>

#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using sim::Boundary;

class Solvers : public OnDevice {
 protected:
  void compare(const sim::Problem& problem, const NamedTensors& initial, double time) {
    sim::Solver actual(problem, initial, {device()});
    sim::Solver expected(problem, initial, {Device("reference")});
    actual.advance_to(time);
    expected.advance_to(time);
    EXPECT_EQ(actual.time(), time);
    EXPECT_EQ(actual.steps(), expected.steps());
    EXPECT_GT(actual.steps(), 2);
    if (problem.equation == sim::Equation::shallow_water) {
      EXPECT_GT(actual.balance().out, 0);
      EXPECT_NEAR(actual.balance().out, expected.balance().out, 1e-4 * actual.balance().out);
    }
    for (const auto& [name, field] : expected.fields())
      EXPECT_TRUE(close(actual.fields().at(name), field, 1e-4)) << name;
  }

  static Tensor plane(unsigned seed, double low, double high) {
    return sample({18, 70}, f32, Device("reference"), seed, low, high);
  }
};

TEST_P(Solvers, ADamBreaksOverRoughGround) {
  const Tensor behind = arange(70, i64, Device("reference")) < 30;
  compare({.size = {7, 2},
           .west = {Boundary::Kind::drain},
           .east = {Boundary::Kind::outflow},
           .manning = 0.03},
          {{"h", where(behind, plane(1, 1, 1.1), 0)}, {"bed", plane(2, 0, 0.1)}}, 0.04);
}

TEST_P(Solvers, ADeepLakeKeepsDrizzleAndATrickle) {
  if (device().name().starts_with("opencl") && !is_full())
    GTEST_SKIP() << "PoCL is slow to compile this; run ./dev test --full";
  // Each step adds far less than the last digit of the depth. The last 10 columns have no data.
  const Tensor bed = where(arange(70, i64, Device("reference")) < 60, plane(2, 0, 0.1), NAN);
  const Boundary trickle{Boundary::Kind::inflow, {{"hu", 1e-6}}};
  sim::Solver solver({.size = {140, 36}, .west = trickle, .rain = 1e-6},
                     {{"h", 10 - bed}, {"bed", bed}}, {device()});
  const auto volume = [&] {
    const std::vector<double> depths = solver.fields().at("h").to_vector<double>();
    return 4 * std::accumulate(depths.begin(), depths.end(), 0.0);
  };
  const double before = volume();
  solver.advance_to(5);
  const sim::WaterBalance water = solver.balance();
  const double rain = 1e-6 * 5 * 120 * 36, in = rain + 1e-6 * 5 * 36;
  EXPECT_DOUBLE_EQ(water.rain, rain);
  EXPECT_NEAR(water.in, in, 1e-6 * in);
  EXPECT_EQ(water.out, 0);
  EXPECT_NEAR(water.error(), 0, 1e-4 * rain);
  EXPECT_NEAR(volume() - before, in, 0.02 * in);
}

TEST_P(Solvers, AGasFalls) {
  const Boundary periodic{Boundary::Kind::periodic};
  compare({sim::Equation::euler, sim::Scheme::hll2, {7, 2}, periodic, periodic, {}, {}, {}, 1.0},
          {{"rho", plane(1, 1, 2)}, {"E", plane(2, 2, 3)}}, 0.2);
}

/// Solves a problem with and without passing over dry tiles.
class Twins {
 public:
  Twins(const sim::Problem& problem, const NamedTensors& initial, sim::SolverOptions options)
      : skipping(problem, initial, options),
        dense(problem, initial, (options.skip_dry_tiles = false, options)) {}

  void expect_same_bits_at(double time) {
    skipping.advance_to(time);
    dense.advance_to(time);
    EXPECT_EQ(skipping.steps(), dense.steps()) << time;
    for (const auto& [name, field] : dense.fields()) {
      EXPECT_TRUE(bitcast(skipping.fields().at(name), i32).to_vector<int>() ==
                  bitcast(field, i32).to_vector<int>())
          << name << " at " << time;
    }
    EXPECT_EQ(skipping.balance().in, dense.balance().in) << time;
    EXPECT_EQ(skipping.balance().out, dense.balance().out) << time;
  }

  sim::Solver skipping, dense;
};

TEST_P(Solvers, PassingOverDryTilesChangesNoBit) {
  const std::string name = device().name();
  if (name != "cpu" && !(is_full() && (name == "cuda" || name == "nak" || name == "lvp")))
    GTEST_SKIP() << "slow; ./dev test --full runs it on the devices that take under a minute";
  // The last tiles overlap their neighbours, and a dam breaks in the corner that they share.
  const Device cpu("cpu");
  const Tensor x = arange(530, f32, cpu), y = expand_dims(arange(290, f32, cpu), 1);
  const Tensor level = zeros({290, 530}, f32, cpu);
  const Tensor bed = sample({290, 530}, f32, cpu, 1, 0, 0.05) - 0.01 * x;
  const NamedTensors initial{{"h", where((x > 490) & (y > 260), level + 2, 0)},
                             {"bed", where((x < 200) & (y > 180), NAN, bed)},
                             {"manning", level + 0.02},
                             {"conductivity", level + 2e-3},
                             {"suction", level + 0.1},
                             {"moisture_deficit", level + 0.3}};
  const Boundary river{Boundary::Kind::inflow, {{"discharge", {{0, 99}, {20, 50}}}}};
  // The shower wets every tile, and then soaks in.
  Twins twins({.size = {530, 290},
               .east = {Boundary::Kind::outfall},
               .rain = {{0, 4, 4.2, 4.4, 99}, {0, 0, 0.05, 0, 0}},
               .openings = {{sim::Side::west, 20, 40, river}},
               .sources = {{250.5, 120.5, {{0, 2, 3, 99}, {0, 0, 9, 9}}}}},
              initial, {.device = device(), .max_depth = true, .arrival_time = true});
  twins.expect_same_bits_at(1);
  const Tensor early = twins.skipping.fields().at("max_depth");
  twins.skipping.advance_to(1.5, 2);
  EXPECT_TRUE(holds(early, twins.dense.fields().at("max_depth").to_vector<double>()));
  for (const double time : {1.5, 3.5, 5.0, 12.0, 16.0}) twins.expect_same_bits_at(time);
  const std::vector<std::array<double, 2>> line{{5, 90}, {5, 0}};
  EXPECT_GT(twins.dense.discharge_through(line), 15);
  EXPECT_EQ(twins.skipping.discharge_through(line), twins.dense.discharge_through(line));
  EXPECT_GT(twins.dense.balance().out, twins.dense.balance().infiltration);
}

TEST(Solver, WaterCrossesAPeriodicSideIntoDryTiles) {
  const Device cpu("cpu");
  const Tensor x = arange(1024, f32, cpu), y = expand_dims(arange(512, f32, cpu), 1);
  const Boundary periodic{Boundary::Kind::periodic};
  Twins twins({.size = {1024, 512}, .west = periodic, .east = periodic},
              {{"h", where((x < 9) & (abs(y - 200) < 9), ones({512, 1024}, f32, cpu), 0)}}, {cpu});
  twins.expect_same_bits_at(3);
  EXPECT_GT(max(slice(twins.skipping.fields().at("h"), 1, -3)).item<double>(), 0.1);
}

FRIT_TEST_ON(Solvers, compiled_device_names());

TEST(Solver, ResultsKeepTheirValuesAndPausesChangeNothing) {
  const Device cpu("cpu");
  const NamedTensors initial{{"h", sample({12, 12}, f32, cpu, 1, 1, 2)}};
  sim::Solver paused({.scheme = sim::Scheme::hll}, initial, {cpu});
  sim::Solver straight({.scheme = sim::Scheme::hll}, initial, {cpu});
  paused.advance_to(0.5, 3);
  EXPECT_EQ(paused.steps(), 3);
  const Tensor early = paused.fields().at("h");
  const std::vector<double> seen = early.to_vector<double>();
  paused.fields().at("hu").assign(early);
  paused.advance_to(0.5);
  straight.advance_to(0.5);
  EXPECT_TRUE(holds(early, seen));
  EXPECT_TRUE(holds(paused.fields().at("h"), straight.fields().at("h").to_vector<double>()));
  EXPECT_THROW(paused.advance_to(0.25), InputError);
}

}  // namespace
}  // namespace frit::test
