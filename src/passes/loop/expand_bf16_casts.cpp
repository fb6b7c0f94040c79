#include "passes/loop/bits.hpp"
#include "passes/loop/rewriter.hpp"

namespace frit::passes {
namespace {

ir::Expr round_to_bf16(const ir::Expr& x, NanBits nans) {
  using bits::right, bits::word;
  constexpr int below_half = 0x7fff, canonical_nan = 0x7fff, quiet_bit = 0x40;
  const ir::Expr whole = bitcast(x, u32);
  const ir::Expr nearest = right(whole + word(below_half) + (right(whole, 16) & word(1)), 16);
  if (nans == NanBits::canonical)
    return bits::to_half(select(ir::apply(ir::Op::not_equal, {x, x}), word(canonical_nan), nearest),
                         bf16);
  const ir::Expr is_a_nan = less(word(bits::f32_exponent), whole & word(bits::f32_magnitude));
  return bits::to_half(select(is_a_nan, right(whole, 16) | word(quiet_bit), nearest), bf16);
}

}  // namespace

LoopPass expand_bf16_casts(NanBits nans) {
  return Rewriter::pass("expand_bf16_casts", [nans](const ir::Expr& operation, Rewriter&) {
    if (operation->op != ir::Op::cast) return ir::Expr();
    const ir::Expr& x = operation->args[0];
    if (x->dtype == bf16)
      return cast(bitcast(bits::left(bits::of_half(x), 16), f32), operation->dtype);
    return operation->dtype == bf16 ? round_to_bf16(cast(x, f32), nans) : ir::Expr();
  });
}

}  // namespace frit::passes
