#pragma once

#include <cstdint>

namespace frit {

using std::int64_t;

constexpr int64_t floor_div(int64_t a, int64_t b) {
  return a / b - ((a % b != 0 && (a < 0) != (b < 0)) ? 1 : 0);
}
constexpr int64_t floor_mod(int64_t a, int64_t b) { return a - floor_div(a, b) * b; }
constexpr int64_t ceil_div(int64_t a, int64_t b) { return floor_div(a + b - 1, b); }
constexpr int64_t round_up(int64_t a, int64_t multiple) { return ceil_div(a, multiple) * multiple; }

/// The size of a container as a signed number, for index arithmetic.
template <class Container>
constexpr int count(const Container& container) {
  return static_cast<int>(container.size());
}

}  // namespace frit
