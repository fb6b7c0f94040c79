#pragma once

#include "ops/pointwise.hpp"

/// Elementwise functions that look at the sign, the exponent or the last place of a float.
namespace frit::ops {

/// Unlike `signbit`, it also tells the sign of a NaN.
Value has_sign_bit(const Value& x);
Value copysign(const Term& magnitude, const Term& sign);
Value nextafter(const Term& from, const Term& towards);
/// These are exact at the powers of their base.
Value log2(const Value& x);
Value log10(const Value& x);

}  // namespace frit::ops
