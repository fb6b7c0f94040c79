#include "network.hpp"

#include <bit>
#include <cmath>

namespace frit::sim {

std::vector<double> Network::assemble(std::vector<double> values) {
  std::vector<std::int64_t> bits;
  for (const double value : values) bits.push_back(std::bit_cast<std::int64_t>(value));
  add_up(bits);
  for (std::size_t i = 0; i < bits.size(); ++i) values[i] = std::bit_cast<double>(bits[i]);
  return values;
}

double Network::total(const std::vector<double>& values) {
  double greatest = 0;
  for (const double value : values)
    greatest = std::isnan(value) ? INFINITY : std::max(greatest, std::abs(value));
  greatest = largest(greatest);
  if (std::isinf(greatest)) return NAN;
  // Integers add up alike in any order. Each value is cut in two, so that the sums cannot overflow.
  constexpr int half = 31, least_exponent = -900;
  constexpr std::int64_t base = std::int64_t{1} << half;
  const double scale =
      std::ldexp(1.0, 2 * half - 1 - std::max(std::ilogb(greatest), least_exponent));
  std::vector<std::int64_t> sums(2);
  for (const double value : values) {
    const auto units = static_cast<std::int64_t>(value * scale);
    sums[0] += units / base;
    sums[1] += units % base;
  }
  add_up(sums);
  return (static_cast<double>(sums[0]) * base + static_cast<double>(sums[1])) / scale;
}

}  // namespace frit::sim
