#include "ops/random.hpp"

#include <array>
#include <cmath>
#include <numbers>

#include "ir/traverse.hpp"
#include "ops/math.hpp"
#include "ops/views.hpp"
#include "support/error.hpp"
#include "support/fp8.hpp"

namespace frit::ops {
namespace {

using Words = std::array<Value, 2>;

constexpr std::uint32_t key_parity = 0x1BD11BDA;
constexpr std::array rotations{13, 15, 26, 6, 17, 29, 16, 24};
constexpr int rounds = 20;
constexpr int rounds_per_key = 4;

Words halves(const Value& number) {
  return {astype(number, u32), astype(binary(Op::shift_right, number, 32), u32)};
}

Words threefry(const Shape& shape, const Value& seed) {
  const Words key = halves(seed);
  const std::array schedule{key[0], key[1], key[0] ^ key[1] ^ key_parity};
  Words x = halves(ir::formula(shape, ir::flatten(ir::axes_of(shape), shape)));
  for (int round = 0;; ++round) {
    if (round % rounds_per_key == 0) {
      const int turn = round / rounds_per_key;
      x = {x[0] + schedule[turn % 3], x[1] + (schedule[(turn + 1) % 3] + turn)};
    }
    if (round == rounds) return x;
    const int rotation = rotations[round % rotations.size()];
    x[0] = x[0] + x[1];
    x[1] = x[0] ^
           (binary(Op::shift_left, x[1], rotation) | binary(Op::shift_right, x[1], 32 - rotation));
  }
}

/// The top `bits` of a word as a fraction in [0, 1).
Value fraction(const Value& word, int bits, DType dtype) {
  return astype(binary(Op::shift_right, word, 32 - bits), dtype) * std::ldexp(1.0, -bits);
}

void check_float(std::string_view name, DType dtype) {
  if (!is_float(dtype)) refuse("{}: needs a float type, but got {}", name, name_of(dtype));
}

}  // namespace

Value random_bits(const Shape& shape, const Value& seed) { return threefry(shape, seed)[0]; }

Value random_uniform(const Shape& shape, DType dtype, const Value& seed) {
  check_float("random_uniform", dtype);
  const Words words = threefry(shape, seed);
  if (dtype == f64) return fraction(words[0], 32, f64) + fraction(words[1], 21, f64) * 0x1p-32;
  if (is_fp8(dtype))
    return astype(fraction(words[0], fp8_format(dtype).fraction_bits + 1, f32), dtype);
  return astype(fraction(words[0], dtype == f32 ? 24 : dtype == f16 ? 11 : 8, f32), dtype);
}

Value random_normal(const Shape& shape, DType dtype, const Value& seed) {
  check_float("random_normal", dtype);
  // The Box-Muller transform.
  const Words words = threefry(shape, seed);
  const DType wide = compute_type(dtype);
  const int bits = dtype == f64 ? 32 : 24;
  const Value radius = sqrt(log1p(-fraction(words[0], bits, wide)) * -2);
  return astype(radius * cos(fraction(words[1], bits, wide) * (2 * std::numbers::pi)), dtype);
}

}  // namespace frit::ops
