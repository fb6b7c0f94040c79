#pragma once

#include "ir/expr.hpp"

/// Shorthands for the passes that take floats apart as u32.
namespace frit::passes::bits {

inline ir::Expr word(std::int64_t value) { return ir::constant(u32, {value}); }
inline ir::Expr left(const ir::Expr& x, int places) {
  return ir::apply(ir::Op::shift_left, {x, word(places)});
}
inline ir::Expr right(const ir::Expr& x, int places) {
  return ir::apply(ir::Op::shift_right, {x, word(places)});
}

/// The bits of a 16-bit float, in the lower half of a u32.
inline ir::Expr of_half(const ir::Expr& x) { return cast(bitcast(x, u16), u32); }
/// The 16-bit float whose bits are the lower half of a u32.
inline ir::Expr to_half(const ir::Expr& x, DType dtype) { return bitcast(cast(x, u16), dtype); }

constexpr std::int64_t f32_magnitude = 0x7fffffff;  ///< all but the sign
constexpr std::int64_t f32_exponent = 0x7f800000;   ///< alone, these bits are infinity

}  // namespace frit::passes::bits
