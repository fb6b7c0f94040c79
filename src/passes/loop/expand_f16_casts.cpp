#include <algorithm>

#include "passes/loop/bits.hpp"
#include "passes/loop/rewriter.hpp"

namespace frit::passes {
namespace {

constexpr int dropped_bits = 13;  ///< by which the mantissa of f32 is longer than that of f16
constexpr int f16_sign = 0x8000, f16_magnitude = 0x7fff, f16_exponent = 0x7c00;

ir::Expr widen_f16(const ir::Expr& x) {
  using bits::left, bits::word;
  const ir::Expr whole = bits::of_half(x);
  const ir::Expr moved = left(whole & word(f16_magnitude), dropped_bits);
  // Scaling rebiases the exponent and normalises subnormals.
  const ir::Expr finite = bitcast(bitcast(moved, f32) * ir::number(f32, 0x1p112), u32);
  const ir::Expr is_special = less_equal(word(f16_exponent << dropped_bits), moved);
  return bitcast(select(is_special, moved | word(bits::f32_exponent), finite) |
                     left(whole & word(f16_sign), 16),
                 f32);
}

ir::Expr round_to_f16(const ir::Expr& x) {
  using bits::right, bits::word;
  constexpr int below_half = 0xfff, quiet_bit = 0x200;
  const auto bits_of_number = [](double value) { return bitcast(ir::number(f32, value), u32); };
  const ir::Expr whole = bitcast(x, u32);
  const ir::Expr size = whole & word(bits::f32_magnitude);
  const ir::Expr special =
      word(f16_exponent) | select(less(word(bits::f32_exponent), size), word(quiet_bit), word(0));
  // The last place of 0.5 is that of a subnormal f16, so the addition does the rounding.
  const ir::Expr subnormal =
      bitcast(bitcast(size, f32) + ir::number(f32, 0.5), u32) - bits_of_number(0.5);
  const ir::Expr rebiased = size - bits_of_number(0x1p-15);
  const ir::Expr normal =
      right(rebiased + word(below_half) + (right(size, dropped_bits) & word(1)), dropped_bits);
  const ir::Expr rounded = select(less_equal(bits_of_number(0x1p16), size), special,
                                  select(less(size, bits_of_number(0x1p-14)), subnormal, normal));
  return bits::to_half((right(whole, 16) & word(f16_sign)) | rounded, f16);
}

}  // namespace

LoopPass expand_f16_casts(std::vector<int> native_lanes) {
  return Rewriter::pass("expand_f16_casts", [native_lanes = std::move(native_lanes)](
                                                const ir::Expr& operation, Rewriter&) {
    if (operation->op != ir::Op::cast || std::ranges::count(native_lanes, operation->lanes) > 0)
      return ir::Expr();
    const ir::Expr& x = operation->args[0];
    if (x->dtype == f16 && operation->dtype == f32) return widen_f16(x);
    return x->dtype == f32 && operation->dtype == f16 ? round_to_f16(x) : ir::Expr();
  });
}

}  // namespace frit::passes
