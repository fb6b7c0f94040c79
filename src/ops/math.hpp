#pragma once

#include "ops/pointwise.hpp"

/// Elementwise functions.
namespace frit::ops {

inline Value abs(const Value& x) { return unary(Op::absolute, x); }
inline Value sqrt(const Value& x) { return unary(Op::sqrt, x); }
inline Value exp(const Value& x) { return unary(Op::exp, x); }
inline Value expm1(const Value& x) { return unary(Op::expm1, x); }
inline Value log(const Value& x) { return unary(Op::log, x); }
inline Value log1p(const Value& x) { return unary(Op::log1p, x); }
inline Value sin(const Value& x) { return unary(Op::sin, x); }
inline Value cos(const Value& x) { return unary(Op::cos, x); }
inline Value tanh(const Value& x) { return unary(Op::tanh, x); }
inline Value erf(const Value& x) { return unary(Op::erf, x); }
inline Value floor(const Value& x) { return unary(Op::floor, x); }
inline Value ceil(const Value& x) { return unary(Op::ceil, x); }
inline Value round(const Value& x) { return unary(Op::round, x); }

Value isnan(const Value& x);
Value isinf(const Value& x);
Value signbit(const Value& x);  ///< false for every NaN
Value sign(const Value& x);

Value rsqrt(const Value& x);
Value tan(const Value& x);
Value asin(const Value& x);
Value acos(const Value& x);
Value atan(const Value& x);
Value sinh(const Value& x);
Value cosh(const Value& x);
Value asinh(const Value& x);
Value acosh(const Value& x);
Value atanh(const Value& x);
Value hypot(const Term& a, const Term& b);
Value logaddexp(const Term& a, const Term& b);

Value relu(const Value& x);
Value sigmoid(const Value& x);
Value silu(const Value& x);
Value softplus(const Value& x);
Value gelu(const Value& x);
Value gelu_tanh(const Value& x);

/// These follow NumPy, but an integer divisor of 0 gives 0 and a negative integer exponent gives
/// the truncated result.
Value power(const Term& base, const Term& exponent);
Value floor_divide(const Term& a, const Term& b);
Value remainder(const Term& a, const Term& b);

}  // namespace frit::ops
