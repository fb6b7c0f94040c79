#pragma once

#include <array>
#include <cstdint>
#include <limits>

#include "ir/expr.hpp"

/// Shorthands for the passes that expand functions of f32 and f64.
namespace frit::passes {

constexpr double infinity = std::numeric_limits<double>::infinity();
constexpr double not_a_number = std::numeric_limits<double>::quiet_NaN();

/// The fraction of 1 / (2 pi), most significant word first.
constexpr std::array<std::uint64_t, 19> turns_per_radian{
    0x28be60db9391054a, 0x7f09d5f47d4d3770, 0x36d8a5664f10e410, 0x7f9458eaf7aef158,
    0x6dc91b8e909374b8, 0x01924bba82746487, 0x3f877ac72c4a69cf, 0xba208d7d4baed121,
    0x3a671c09ad17df90, 0x4e64758e60d4ce7d, 0x272117e2ef7e4a0e, 0xc7fe25fff7816603,
    0xfbcbc462d6829b47, 0xdb4d9fb3c9f2c26d, 0xd3d18fd9a797fa8b, 0x5d49eeb1faf97c5e,
    0xcf41ce7de294a4ba, 0x9afed7ec47e35742, 0x1580cc11bf1edaea};

constexpr int mantissa_bits(DType dtype) { return dtype == f32 ? 23 : 52; }
constexpr int bias(DType dtype) { return dtype == f32 ? 127 : 1023; }

/// A constant of the type of `x`.
inline ir::Expr like(const ir::Expr& x, double value) { return ir::number(x->dtype, value); }
inline ir::Expr whole(const ir::Expr& x, int64_t value) { return ir::constant(x->dtype, {value}); }

inline ir::Expr call(ir::Op op, const ir::Expr& x) { return ir::apply(op, {x}); }
inline ir::Expr magnitude(const ir::Expr& x) { return call(ir::Op::absolute, x); }
/// The nearest number from -limit to limit.
inline ir::Expr within(const ir::Expr& x, double limit) {
  return minimum(maximum(x, like(x, -limit)), like(x, limit));
}

inline ir::Expr is(const ir::Expr& x, double value) { return equal(x, like(x, value)); }
inline ir::Expr is_nan(const ir::Expr& x) { return ir::apply(ir::Op::not_equal, {x, x}); }
inline ir::Expr is_finite(const ir::Expr& x) { return less(magnitude(x), like(x, infinity)); }

inline ir::Expr bits_of(const ir::Expr& x) { return bitcast(x, unsigned_type(size_of(x->dtype))); }
inline ir::Expr sign_bit(const ir::Expr& x) { return bits_of(x) & bits_of(like(x, -0.0)); }
inline ir::Expr is_negative(const ir::Expr& x) { return cast(sign_bit(x), boolean); }
inline ir::Expr with_sign_of(const ir::Expr& x, const ir::Expr& positive) {
  return bitcast(bits_of(positive) | sign_bit(x), x->dtype);
}

}  // namespace frit::passes
