// Vectors of bools, and the selections that they steer.
#include "backends/cpu/x86/operations.hpp"
#include "support/error.hpp"

namespace frit::x86 {
namespace {

using ir::Op;

Register mask_result(Writer& writer, Code code, std::initializer_list<Register> sources) {
  return writer.compute(on_vectors(code, 2, sources), Bank::mask);
}

Register all_ones(Writer& writer, int bytes) { return constant(writer, i32, bytes / 4, -1).reg; }

/// The mask of which `reg` is the complement, or none.
Register complement_of(Writer& writer, Register reg) {
  if (const Instruction* inverted = writer.definition(reg, Code::knot))
    return inverted->operands[first];
  const Instruction* flipped = writer.definition(reg, Code::vxorps);
  return flipped != nullptr && flipped->operands[second] == all_ones(writer, flipped->bytes)
             ? flipped->operands[first]
             : none;
}

}  // namespace

Register mask_for(Writer& writer, const Value& mask, int bytes) {
  if (mask.reg != none && (writer.has_avx512() || mask.mask_bytes == bytes)) return mask.reg;
  if (mask.lanes == 1) {
    if (writer.has_avx512()) return mask_result(writer, Code::to_mask, {hold(writer, mask.sum)});
    return vector_result(writer, Code::to_vector, 16, {hold(writer, mask.sum * -1)}, 8);
  }
  if (mask.bits) return constant(writer, bytes == 8 ? i64 : i32, mask.lanes, -*mask.bits).reg;
  if (bytes == 8) {
    return vector_result(writer, Code::vpmovsxdq, register_bytes(8 * mask.lanes), {mask.reg},
                         4 * mask.lanes);
  }
  return cast(writer, in_register(i64, mask.lanes, mask.reg), i32).reg;
}

Value as_mask(Writer& writer, Register reg, int lanes, int bytes) {
  Value mask = in_register(boolean, lanes, reg);
  mask.mask_bytes = bytes;
  if (lanes > 1) return mask;
  const Register bits = writer.compute(
      on_vectors(writer.has_avx512() ? Code::from_mask : Code::from_vector, 8, {reg}, 4),
      Bank::integer);
  mask.sum = Sum::of(
      writer.compute(with_operands(writer, Code::bit_and, Sum::of(bits), 1), Bank::integer));
  return mask;
}

Value mask_to_lanes(Writer& writer, const Value& mask) {
  return in_register(
      i32, mask.lanes,
      writer.has_avx512()
          ? vector_result(writer, Code::expand_mask, register_bytes(i32, mask.lanes), {mask.reg})
          : mask_for(writer, mask, 4));
}

Value lanes_to_mask(Writer& writer, const Value& lanes) {
  return writer.has_avx512() ? cast(writer, lanes, boolean)
                             : in_register(boolean, lanes.lanes, lanes.reg);
}

Value mask_operation(Writer& writer, Op op, const Value& a, const Value& b) {
  const int lanes = a.lanes;
  const auto inverted = [&](const Value& mask) {
    return mask_operation(writer, Op::bit_not, mask, mask);
  };
  switch (op) {
    case Op::equal: return inverted(mask_operation(writer, Op::bit_xor, a, b));
    case Op::not_equal: return mask_operation(writer, Op::bit_xor, a, b);
    case Op::less: return mask_operation(writer, Op::bit_and, inverted(a), b);
    case Op::less_equal: return mask_operation(writer, Op::bit_or, inverted(a), b);
    case Op::minimum: return mask_operation(writer, Op::bit_and, a, b);
    case Op::maximum: return mask_operation(writer, Op::bit_or, a, b);
    default: break;
  }
  FRIT_ASSERT(op == Op::bit_not || op == Op::bit_and || op == Op::bit_or || op == Op::bit_xor);
  // The mask that changes less often is the one to convert.
  const int each =
      writer.loop_depth(a.reg) < writer.loop_depth(b.reg) ? b.mask_bytes : a.mask_bytes;
  const int bytes = register_bytes(each * lanes);
  Register x = mask_for(writer, a, each), y = mask_for(writer, b, each);
  if (op == Op::bit_not) {
    return as_mask(writer,
                   writer.has_avx512()
                       ? mask_result(writer, Code::knot, {x})
                       : combine_bits(writer, Op::bit_xor, true, bytes, x, all_ones(writer, bytes)),
                   lanes, each);
  }
  if (complement_of(writer, y) != none) std::swap(x, y);
  const bool inverts = op == Op::bit_and && complement_of(writer, x) != none;
  if (inverts) x = complement_of(writer, x);
  const int which = inverts ? 3 : static_cast<int>(op) - static_cast<int>(Op::bit_and);
  return as_mask(writer,
                 writer.has_avx512() ? mask_result(writer, variant(Code::kand, which), {x, y})
                                     : combine_bits(writer, op, true, bytes, x, y, inverts),
                 lanes, each);
}

Value select(Writer& writer, const Value& test, const Value& a, const Value& b) {
  if (const auto known = test.known()) return *known != 0 ? a : b;
  if (a.is_sum()) return select_integer(writer, test, a, b);
  if (a.is_wide()) {
    const auto part = [&](int which) {
      const Value mask = half(writer, test, which);
      return select(writer, mask, half(writer, a, which), half(writer, b, which));
    };
    const Value low = part(0);
    return join(writer, low, part(1));
  }
  if (a.dtype == boolean) {
    const Value taken = mask_operation(writer, Op::bit_and, test, a);
    const Value fails = mask_operation(writer, Op::bit_not, test, test);
    return mask_operation(writer, Op::bit_or, taken, mask_operation(writer, Op::bit_and, fails, b));
  }
  if (const Register opposite = complement_of(writer, test.reg); opposite != none)
    return select(writer, as_mask(writer, opposite, test.lanes, test.mask_bytes), b, a);

  const int each = lane_bytes(a.dtype), bytes = register_bytes(a.dtype, a.lanes);
  const Register mask = mask_for(writer, test, each);
  Value chosen = in_register(a.dtype, a.lanes, none);
  chosen.low = std::min(a.low, b.low);
  chosen.high = std::max(a.high, b.high);
  if (!writer.has_avx512() && (a.bits == 0 || b.bits == 0)) {
    chosen.reg = combine_bits(writer, Op::bit_and, a.dtype >= f32, bytes, mask,
                              a.bits == 0 ? b.reg : a.reg, a.bits == 0);
  } else {
    const Code code = writer.has_avx512() ? Code::vblendmps : Code::vblendvps;
    chosen.reg = vector_result(writer, variant(code, each / 8), bytes, {b.reg, a.reg, mask});
  }
  return chosen;
}

}  // namespace frit::x86
