#pragma once

#include <cstdint>
#include <string_view>

#include "support/dtype.hpp"
#include "support/integer.hpp"

namespace frit::ir {

/// The scalar operations, shared by all three levels. Operands have one dtype unless noted.
enum class Op : std::uint8_t {
  // Leaves.
  constant,
  symbol,    ///< a size known only at run time
  axis,      ///< a coordinate of a tensor or a kernel
  lane,      ///< the position within a vector, before vectorisation
  value,     ///< a named result: of a reduction, or of a Loop statement
  variable,  ///< a mutable register of the Loop level
  // One operand.
  cast,     ///< float to integer truncates and saturates, with NaN giving 0; to bool is `!= 0`
  bitcast,  ///< between types of one size
  negate,
  absolute,
  bit_not,  ///< logical on bool, as are bit_and, bit_or and bit_xor
  sqrt,
  exp,
  expm1,
  log,
  log1p,
  sin,
  cos,
  tanh,
  erf,
  floor,
  ceil,
  round,  ///< ties to even
  trunc,
  // Two operands. Integers wrap, and an integer divisor of 0 gives 0.
  add,
  subtract,
  multiply,
  divide,        ///< truncates on integers
  floor_divide,  ///< integers only
  remainder,     ///< integers only; has the sign of the divisor
  fmod,          ///< has the sign of the dividend
  power,         ///< floats only
  atan2,
  minimum,  ///< NaN if either operand is
  maximum,
  bit_and,
  bit_or,
  bit_xor,
  shift_left,   ///< a count outside [0, bits) shifts every bit out
  shift_right,  ///< arithmetic on signed types
  less,         ///< comparisons give bool
  less_equal,
  equal,
  not_equal,
  // Three operands.
  select,  ///< (bool, if true, if false)
  fma,     ///< a * b + c, rounded once where the processor can
  // Memory and vectors.
  load,     ///< (valid, indices...); gives zero and touches no memory where not valid
  splat,    ///< a scalar in every lane
  ramp,     ///< 0, 1, 2, ... as a vector
  extract,  ///< lane `id` of a vector
  vector,   ///< one scalar per lane
  shuffle,  ///< (a, b, constant positions...) picks from the lanes of a, then of b
};

std::string_view name_of(Op op);
constexpr bool is_leaf(Op op) { return op <= Op::variable; }
constexpr bool is_unary(Op op) { return op >= Op::cast && op <= Op::trunc; }
constexpr bool is_binary(Op op) { return op >= Op::add && op <= Op::not_equal; }
constexpr bool is_comparison(Op op) { return op >= Op::less && op <= Op::not_equal; }
constexpr bool is_transcendental(Op op) {
  return (op >= Op::exp && op <= Op::erf) || op == Op::power || op == Op::atan2;
}

/// One element of any dtype: floats as `real`, the rest as `integer` (u64 by its bits).
union Scalar {
  int64_t integer;
  double real;
};

}  // namespace frit::ir
