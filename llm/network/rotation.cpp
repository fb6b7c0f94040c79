#include "network/rotation.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

namespace frit::llm {
namespace {

/// From 0 for a pair that keeps its frequency to 1 for one that is slowed by the whole factor.
double stretch_of(const Rotation& rotation, double pair, double pairs, double frequency) {
  if (rotation.scaling == Rotation::Scaling::linear) return 1;
  const double radians = rotation.first_context / (2 * std::numbers::pi);
  if (rotation.scaling == Rotation::Scaling::llama3) {
    return std::clamp((rotation.fast - radians * frequency) / (rotation.fast - rotation.slow), 0.0,
                      1.0);
  }
  const auto pair_with = [&](double turns) {
    return pairs * std::log(radians / turns) / std::log(rotation.base);
  };
  double first = pair_with(rotation.fast), last = pair_with(rotation.slow);
  first = std::max(rotation.truncates ? std::floor(first) : first, 0.0);
  last = std::min(rotation.truncates ? std::ceil(last) : last, 2 * pairs - 1);
  constexpr double narrowest = 0.001;
  return std::clamp((pair - first) / (last == first ? narrowest : last - first), 0.0, 1.0);
}

}  // namespace

std::vector<float> frequencies_of(const Rotation& rotation, std::int64_t pairs) {
  std::vector<float> frequencies;
  for (std::int64_t pair = 0; pair < pairs; ++pair) {
    const auto place = static_cast<double>(pair), total = static_cast<double>(pairs);
    const double plain = std::pow(rotation.base, -place / total);
    frequencies.push_back(static_cast<float>(
        std::lerp(plain, plain / rotation.factor, stretch_of(rotation, place, total, plain))));
  }
  return frequencies;
}

double gain_of(const Rotation& rotation) {
  const bool grows = rotation.scaling == Rotation::Scaling::yarn && rotation.factor > 1;
  return rotation.extra_gain *
         rotation.gain.value_or(grows ? 1 + 0.1 * std::log(rotation.factor) : 1);
}

}  // namespace frit::llm
