// f32 and f64, as scalars and as vectors that fit one register.
#include <bit>
#include <cmath>

#include "backends/cpu/x86/operations.hpp"
#include "support/error.hpp"

namespace frit::x86 {
namespace {

using ir::Op;

// The predicates of vcmpps, none of which signals.
constexpr int is_equal = 0, is_unordered = 3, is_unequal = 4, is_less = 0x11, is_less_equal = 0x12;

/// The constant in every lane, or NaN if there is none.
double number_in(const Value& value) {
  if (!value.bits) return std::numeric_limits<double>::quiet_NaN();
  return value.dtype == f64 ? std::bit_cast<double>(*value.bits)
                            : std::bit_cast<float>(static_cast<std::uint32_t>(*value.bits));
}

class Floats {
 public:
  Floats(Writer& writer, const Value& like)
      : writer_(writer),
        dtype_(like.dtype),
        lanes_(like.lanes),
        bytes_(register_bytes(dtype_, lanes_)) {}

  Value apply(Op op, const Value& a, const Value& b, bool fast_math) {
    // Rounding modes, with the bit that suppresses the exception for an inexact result.
    constexpr int nearest = 8, down = 9, up = 10, towards_zero = 11;
    switch (op) {
      case Op::add: return arithmetic(Code::vaddps, {a.reg, b.reg});
      case Op::subtract: return arithmetic(Code::vsubps, {a.reg, b.reg});
      case Op::multiply: return arithmetic(Code::vmulps, {a.reg, b.reg});
      case Op::divide: return divide(a, b, fast_math);
      case Op::sqrt:
        return lanes_ == 1 ? arithmetic(Code::vsqrtps, {a.reg, a.reg})
                           : arithmetic(Code::vsqrtps, {a.reg});
      case Op::negate: return bitwise(Op::bit_xor, a.reg, sign());
      case Op::absolute:
        return bitwise(Op::bit_and, a.reg,
                       constant(writer_, dtype_, lanes_, ~*number(-0.0).bits).reg);
      case Op::floor: return rounded(a, down);
      case Op::ceil: return rounded(a, up);
      case Op::round: return rounded(a, nearest);
      case Op::trunc: return rounded(a, towards_zero);
      case Op::minimum: return extremum(Code::vminps, a, b, fast_math);
      case Op::maximum: return extremum(Code::vmaxps, a, b, fast_math);
      case Op::less: return compare(is_less, a, b);
      case Op::less_equal: return compare(is_less_equal, a, b);
      case Op::equal: return compare(is_equal, a, b);
      case Op::not_equal: return compare(is_unequal, a, b);
      default: fail("the x86 emitter has no {} of {}", name_of(op), name_of(dtype_));
    }
  }

  Value multiply_add(Register a, Register b, Register c) {
    const bool negates_a = strip_sign(a), negates_b = strip_sign(b), negates_c = strip_sign(c);
    constexpr int variants = 4;
    return arithmetic(
        variant(Code::fmaddps, variants * ((negates_a != negates_b ? 1 : 0) + (negates_c ? 2 : 0))),
        {a, b, c});
  }

 private:
  [[nodiscard]] Value value(Register reg) const { return in_register(dtype_, lanes_, reg); }
  Value number(double real) { return float_constant(writer_, dtype_, lanes_, real); }
  Register sign() { return number(-0.0).reg; }

  /// `code` is for vectors of f32.
  [[nodiscard]] Instruction typed(Code code, std::initializer_list<Register> sources) const {
    return on_vectors(variant(code, (dtype_ == f64 ? 1 : 0) + (lanes_ == 1 ? 2 : 0)), bytes_,
                      sources, lanes_ == 1 ? lane_bytes(dtype_) : 0);
  }
  Value arithmetic(Code code, std::initializer_list<Register> sources) {
    return value(writer_.compute(typed(code, sources), Bank::vector));
  }
  Value bitwise(Op op, Register a, Register b) {
    return value(combine_bits(writer_, op, true, bytes_, a, b));
  }

  /// Whether `reg` is a negation, which it then replaces by its operand.
  bool strip_sign(Register& reg) {
    const Instruction* flip = writer_.definition(reg, Code::vxorps);
    if (flip == nullptr || flip->operands[second] != sign()) return false;
    reg = flip->operands[first];
    return true;
  }

  Value rounded(const Value& a, int mode) {
    const Code code = writer_.has_avx512() ? Code::vrndscaleps : Code::vroundps;
    return value(
        vector_result(writer_, variant(code, dtype_ == f64 ? 1 : 0), bytes_, {a.reg}, 0, mode));
  }

  Value compare(int predicate, const Value& a, const Value& b) {
    Instruction instruction = typed(Code::vcmpps, {a.reg, b.reg});
    instruction.immediate = predicate;
    return as_mask(writer_,
                   writer_.compute(instruction, writer_.has_avx512() ? Bank::mask : Bank::vector),
                   lanes_, lane_bytes(dtype_));
  }

  Value divide(const Value& a, const Value& b, bool fast_math) {
    const double divisor = number_in(b), reciprocal = 1 / divisor;
    int exponent = 0;
    const bool is_exact = std::abs(std::frexp(divisor, &exponent)) == 0.5;
    const bool is_usable = dtype_ == f64
                               ? std::isnormal(reciprocal)
                               : std::abs(reciprocal) > 0x1p-126 && std::abs(reciprocal) < 0x1p127;
    if (is_usable && (is_exact || fast_math))
      return arithmetic(Code::vmulps, {a.reg, number(reciprocal).reg});
    if (fast_math && !b.bits && !writer_.is_variable(b.reg) &&
        writer_.loop_depth(b.reg) < writer_.loop_depth())
      return arithmetic(Code::vmulps,
                        {a.reg, arithmetic(Code::vdivps, {number(1).reg, b.reg}).reg});
    return arithmetic(Code::vdivps, {a.reg, b.reg});
  }

  /// The instruction gives its second operand if either is NaN.
  Value extremum(Code code, const Value& a, const Value& b, bool fast_math) {
    if (!std::isnan(number_in(b))) return arithmetic(code, {b.reg, a.reg});
    const Value picked = arithmetic(code, {a.reg, b.reg});
    if (fast_math || !std::isnan(number_in(a))) return picked;
    const Value is_nan = compare(is_unordered, a, a);
    // A comparison that holds sets every bit, which is a NaN.
    return writer_.has_avx512() ? select(writer_, is_nan, a, picked)
                                : bitwise(Op::bit_or, picked.reg, is_nan.reg);
  }

  Writer& writer_;
  DType dtype_;
  int lanes_, bytes_;
};

}  // namespace

Value float_operation(Writer& writer, Op op, const Value& a, const Value& b, bool fast_math) {
  return Floats(writer, a).apply(op, a, b, fast_math);
}

Value multiply_add(Writer& writer, const Value& a, const Value& b, const Value& c) {
  if (!a.is_wide()) return Floats(writer, a).multiply_add(a.reg, b.reg, c.reg);
  Floats halves(writer, half(writer, a, 0));
  const Value low = halves.multiply_add(a.reg, b.reg, c.reg);
  return join(writer, low, halves.multiply_add(a.upper, b.upper, c.upper));
}

}  // namespace frit::x86
