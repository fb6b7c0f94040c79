// The CPU's functions of f64, its powers and its fmod, against the C library's in long double.
#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>
#include <random>

#include "api/access.hpp"
#include "ops/pointwise.hpp"
#include "tests/harness/harness.hpp"

namespace frit::test {
namespace {

using ir::Op;
using Exact = long double;

template <class Real>
class Points {
 public:
  using Limits = std::numeric_limits<Real>;
  static constexpr int per_family = 4000;

  /// Starts with every pair of special numbers.
  Points() {
    std::vector<Real> special{0, 0.5, 1, 2, 3, 6, 20, 1e10, 1e30};
    special.insert(special.end(),
                   {Limits::denorm_min(), 3 * Limits::denorm_min(), Limits::min(),
                    1 - Limits::epsilon() / 2, 1 + Limits::epsilon(), 2 / Limits::epsilon() - 1,
                    Limits::max(), Limits::infinity(), Limits::quiet_NaN()});
    for (const Real x : special) {
      for (const Real y : special) {
        for (const int signs : {0, 1, 2, 3}) add(signs % 2 == 0 ? x : -x, signs < 2 ? y : -y);
      }
    }
    family([&] { add(any(), any()); });
    family([&] { add(sized(-60, 12), sized(-8, 8)); });
    for (const double limit : {1.0, 7.0, 750.0})
      family([&] { add(between(-limit, limit), between(-limit, limit)); });
  }

  void add(Exact x, Exact y = 0) {
    first.push_back(static_cast<Real>(x));
    second.push_back(static_cast<Real>(y));
  }
  void family(const std::function<void()>& add_one) {
    for (int i = 0; i < per_family; ++i) add_one();
  }
  double between(double low, double high) {
    return std::uniform_real_distribution(low, high)(random_);
  }
  /// A number of either sign with an exponent in this range.
  Real sized(int low, int high) {
    const double size = std::ldexp(between(1, 2), static_cast<int>(std::floor(between(low, high))));
    return static_cast<Real>(between(0, 1) < 0.5 ? size : -size);
  }
  Real any() { return sized(Limits::min_exponent - Limits::digits, Limits::max_exponent); }

  std::vector<Real> first, second;

 private:
  std::mt19937_64 random_{18};
};

class CpuFunctions : public OnDevice {
 protected:
  /// A result that the type holds must be exact if `is_sharp`, as zeros and infinities always must.
  template <class Real>
  void check(Op op, const Points<Real>& points, const std::function<Exact(Exact, Exact)>& exact,
             double ulps, bool is_sharp = false) {
    using Limits = std::numeric_limits<Real>;
    const ir::Value a = api::value_of(tensor(points.first, device()));
    const ir::Value b = api::value_of(tensor(points.second, device()));
    const ir::Value value = is_unary(op) ? ops::unary(op, a) : ops::binary(op, a, b);
    const std::vector<Real> results = api::Access::wrap(value, device()).template to_vector<Real>();
    Exact worst = 0;
    for (std::size_t i = 0; i < results.size(); ++i) {
      const Exact wanted = exact(points.first[i], points.second[i]);
      const auto rounded = static_cast<Real>(wanted);
      const int exponent = std::ilogb(std::max<Exact>(std::abs(wanted), Limits::min()));
      const bool must_match = wanted == 0 || std::isinf(rounded) || (is_sharp && rounded == wanted);
      Exact error = 0;
      if (std::isnan(wanted)) {
        error = std::isnan(results[i]) ? 0 : INFINITY;
      } else if (std::signbit(results[i]) != std::signbit(rounded)) {
        error = INFINITY;
      } else if (must_match) {
        error = results[i] == rounded ? 0 : INFINITY;
      } else {
        error = std::ldexp(std::abs(results[i] - wanted), Limits::digits - 1 - exponent);
      }
      ASSERT_LE(error, ulps) << fmt::format("{}({:a}, {:a}) gives {:a}, not {:a}", name_of(op),
                                            points.first[i], points.second[i], results[i], rounded);
      worst = std::max(worst, error);
    }
    if (is_sharp) return;
    RecordProperty(fmt::format("{}_{}", name_of(op), name_of(a->dtype)), std::to_string(worst));
  }

  template <class Real>
  void check_powers() {
    const double widest = std::log(static_cast<double>(std::numeric_limits<Real>::max())) * 1.2;
    const auto exact = [](Exact x, Exact y) { return std::pow(x, y); };
    Points<Real> points;
    // Results over the whole range, from bases whose logarithms are the hardest to get exact.
    const auto reach = [&](Real x) {
      points.add(x, points.between(-widest, widest) / std::log(x));
    };
    points.family([&] { reach(std::abs(points.any())); });
    points.family([&] { reach(static_cast<Real>(points.between(0.65, 1.5))); });
    points.family([&] { reach(1 + points.sized(-std::numeric_limits<Real>::digits, -2)); });
    points.family([&] { points.add(points.between(-9, 9), std::round(points.between(-40, 40))); });
    check<Real>(Op::power, points, exact, 1.5);

    points.first.clear();
    points.second.clear();
    for (int base = -100; base <= 100; ++base) {
      for (int n = -4; n < 36; ++n) {
        points.add(base, n);
        points.add(base * base, n + 0.5);
      }
    }
    for (int n = -1100; n < 1100; ++n) points.add(2, n);
    // The oracle's own rounding can make a result look exact, but not one this short.
    Points<Real> sharp = points;
    sharp.first.clear();
    sharp.second.clear();
    for (std::size_t i = 0; i < points.first.size(); ++i) {
      const Exact result = exact(points.first[i], points.second[i]);
      const bool is_whole = result == std::floor(result) && std::abs(result) < 0x1p53;
      if (points.first[i] == 2 || (is_whole && points.second[i] >= 0))
        sharp.add(points.first[i], points.second[i]);
    }
    check<Real>(Op::power, sharp, exact, 1.5, true);
  }

  template <class Real>
  void check_fmod() {
    Points<Real> points;
    points.family([&] { points.add(points.sized(0, 70), points.sized(-3, 3)); });
    points.family([&] {
      const Real divisor = points.any();
      points.add(static_cast<Real>(divisor * std::round(points.sized(0, 30))), divisor);
    });
    points.family([&] {
      const int least = std::numeric_limits<Real>::min_exponent;
      points.add(points.sized(least - 20, least + 80), points.sized(least - 52, least + 2));
    });
    check<Real>(
        Op::fmod, points, [](Exact x, Exact y) { return std::fmod(x, y); }, 0);
  }
};

TEST_P(CpuFunctions, ExponentialsAndLogarithmsOfF64) {
  Points<double> points;
  points.family([&] { points.add(points.sized(-54, 0) + 1); });
  points.family([&] { points.add(points.sized(-54, 0) - 1); });
  points.family([&] { points.add(points.between(-746, -707)); });
  points.family([&] { points.add(points.between(709, 710)); });
  points.family([&] { points.add(points.between(-42, 42)); });
  check(
      Op::exp, points, [](Exact x, Exact) { return std::exp(x); }, 1.1);
  check(
      Op::expm1, points, [](Exact x, Exact) { return std::expm1(x); }, 1.1);
  check(
      Op::log, points, [](Exact x, Exact) { return std::log(x); }, 1.1);
  check(
      Op::log1p, points, [](Exact x, Exact) { return std::log1p(x); }, 1.1);
  check(
      Op::tanh, points, [](Exact x, Exact) { return std::tanh(x); }, 1.1);
  check(
      Op::erf, points, [](Exact x, Exact) { return std::erf(x); }, 1.5);
}

TEST_P(CpuFunctions, AnglesOfF64) {
  Points<double> points;
  points.family([&] { points.add(points.sized(30, 60), points.sized(30, 60)); });
  points.family([&] { points.add(points.sized(-1074, -1000), points.sized(-1074, -1000)); });
  points.family([&] { points.add(points.sized(1020, 1024), points.sized(1020, 1024)); });
  points.family(
      [&] { points.add(std::round(points.sized(0, 45)) * std::numbers::pi_v<Exact> / 2, 1); });
  // Both are within 2^-60 of a multiple of pi / 2.
  points.add(std::ldexp(6381956970095103.0, 797));
  points.add(std::ldexp(6411027962775774.0, -47));
  check(
      Op::sin, points, [](Exact x, Exact) { return std::sin(x); }, 1.1);
  check(
      Op::cos, points, [](Exact x, Exact) { return std::cos(x); }, 1.1);
  check(
      Op::atan2, points, [](Exact y, Exact x) { return std::atan2(y, x); }, 1.5);
}

TEST_P(CpuFunctions, AnglesOfF32) {
  Points<float> points;
  points.family([&] { points.add(points.sized(-14, 23)); });
  points.family(
      [&] { points.add(std::round(points.sized(0, 21)) * std::numbers::pi_v<Exact> / 2); });
  check(
      Op::sin, points, [](Exact x, Exact) { return std::sin(x); }, 3);
  check(
      Op::cos, points, [](Exact x, Exact) { return std::cos(x); }, 3);
}

TEST_P(CpuFunctions, Powers) {
  check_powers<float>();
  check_powers<double>();
}

TEST_P(CpuFunctions, FmodIsExact) {
  check_fmod<float>();
  check_fmod<double>();
}

/// Code for `portable` calls the C library.
std::vector<std::string> cpus_with_fma() {
  std::vector<std::string> names = cpu_device_names();
  std::erase(names, "cpu_portable");
  return names;
}

GTEST_ALLOW_UNINSTANTIATED_PARAMETERIZED_TEST(CpuFunctions);
FRIT_TEST_ON(CpuFunctions, cpus_with_fma());

}  // namespace
}  // namespace frit::test
