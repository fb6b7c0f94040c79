// Scalar integers and bools.
#include <bit>

#include "backends/cpu/x86/operations.hpp"
#include "ir/arithmetic.hpp"
#include "support/error.hpp"

namespace frit::x86 {
namespace {

using ir::Op;

constexpr int64_t two_to_31 = int64_t{1} << 31;

Sum result_of(Writer& writer, const Instruction& instruction) {
  return Sum::of(writer.compute(instruction, Bank::integer));
}

Sum combined(Writer& writer, Code code, const Sum& a, const Sum& b) {
  return result_of(writer, with_operands(writer, code, a, b));
}

Instruction in_registers(Writer& writer, Code code, const Sum& a, const Sum& b) {
  return {.code = code, .operands = {hold(writer, a), hold(writer, b), none, none, none}};
}

Value truth_of(Writer& writer, Test test) {
  Value truth = from_sum(
      boolean,
      result_of(writer, {.code = Code::set, .condition = test.condition, .test = test.number}));
  truth.test = test;
  return truth;
}

Value compare(Writer& writer, Op op, Value a, Value b) {
  const bool swaps = a.known().has_value();
  if (swaps) std::swap(a, b);
  // Comparing without the constant term saves its addition, if nothing can overflow.
  constexpr int64_t safe = int64_t{1} << 61;
  const auto is_safe = [](int64_t number) { return number > -safe && number < safe; };
  if (a.dtype != u64 && b.known() && is_safe(b.sum.constant) && is_safe(a.sum.constant) &&
      a.within(-safe, safe))
    b.sum.constant -= std::exchange(a.sum.constant, 0);
  Condition condition = op == Op::equal ? Condition::equal : Condition::not_equal;
  if (op == Op::less || op == Op::less_equal) {
    // b < a is the inverse of a <= b.
    const bool is_strict = (op == Op::less) != swaps;
    condition = a.dtype == u64 ? (is_strict ? Condition::below : Condition::below_equal)
                               : (is_strict ? Condition::less : Condition::less_equal);
    if (swaps) condition = inverse(condition);
  }
  return truth_of(writer,
                  writer.test(with_operands(writer, Code::compare, a.sum, b.sum), condition));
}

/// Multiplies by the reciprocal, rounded up, with enough bits to be exact for a dividend from 0 to
/// 2^31 if `is_small`, and else to 2^63.
Sum natural_quotient(Writer& writer, const Sum& dividend, int64_t divisor, bool is_small) {
  const int places = std::bit_width(static_cast<std::uint64_t>(divisor - 1));
  if (divisor == int64_t{1} << places) return combined(writer, Code::shr, dividend, places);
  const int precision = (is_small && places < 32 ? 31 : 63) + places;
  __extension__ using Wide = unsigned __int128;
  const auto reciprocal = static_cast<int64_t>((Wide{1} << precision) / divisor + 1);
  const Sum whole = Sum::of(hold(writer, dividend));
  if (precision < 64) return combined(writer, Code::shr, whole * reciprocal, precision);
  return combined(writer, Code::shr,
                  result_of(writer, in_registers(writer, Code::multiply_high, whole, reciprocal)),
                  precision - 64);
}

Sum divide(Writer& writer, Op op, const Value& a, const Value& b) {
  const int64_t divisor = b.known().value_or(0);
  if (divisor <= 0 || divisor > int64_t{1} << 62 || (a.dtype == u64 && a.low < 0)) {
    Instruction division =
        in_registers(writer, op == Op::divide ? Code::quotient : Code::remainder, a.sum, b.sum);
    division.immediate = is_signed(a.dtype) && (a.low < 0 || b.low < 0) ? 1 : 0;
    if (a.within(0, 2 * two_to_31 - 1) && b.within(0, 2 * two_to_31 - 1)) division.span = 4;
    return result_of(writer, division);
  }
  const Sum whole = Sum::of(hold(writer, a.sum));
  const bool is_small = a.within(-two_to_31, two_to_31);
  Sum quotient;
  if (a.low >= 0) {
    quotient = natural_quotient(writer, whole, divisor, is_small);
  } else {
    const Sum sign = combined(writer, Code::sar, whole, 63);
    const auto with_sign = [&](const Sum& number) {
      return add(writer, combined(writer, Code::bit_xor, number, sign), sign * -1);
    };
    quotient = with_sign(natural_quotient(writer, with_sign(whole), divisor, is_small));
  }
  return op == Op::divide ? quotient : add(writer, whole, quotient * -divisor);
}

Sum shift(Writer& writer, Op op, const Value& a, const Value& b) {
  const int kind = op == Op::shift_left ? 0 : is_signed(a.dtype) ? 2 : 1;
  if (!b.known())
    return result_of(writer, in_registers(writer, variant(Code::shlx, kind), a.sum, b.sum));
  const int64_t places = b.sum.constant & 63;
  if (op == Op::shift_left) return a.sum * static_cast<int64_t>(std::uint64_t{1} << places);
  return places == 0 ? a.sum : combined(writer, variant(Code::shl, kind), a.sum, places);
}

Value bitwise(Writer& writer, Op op, const Value& a, const Value& b) {
  if (a.known()) return bitwise(writer, op, b, a);
  if (a.dtype == boolean && b.known() && op != Op::bit_xor)
    return (*b.known() != 0) == (op == Op::bit_and) ? a : b;
  const Code code = variant(Code::bit_and, static_cast<int>(op) - static_cast<int>(Op::bit_and));
  Value result = from_sum(a.dtype, combined(writer, code, a.sum, b.sum));
  if (op == Op::bit_and && b.low >= 0) result.low = 0, result.high = b.high;
  return result;
}

}  // namespace

Value wrap(Writer& writer, const Value& value) {
  const DType dtype = value.dtype;
  const int bytes = static_cast<int>(size_of(dtype));
  if (dtype == boolean || bytes == 8 || (bytes == 4 && value.lanes > 1)) return value;
  if (value.known()) {
    return constant(writer, dtype, value.lanes,
                    ir::normalize({*value.known()}, is_half(dtype) ? u16 : dtype).integer);
  }
  if (value.lanes == 1) {
    const Code code = is_signed(dtype) ? Code::sign_extend : Code::zero_extend;
    return from_sum(dtype,
                    result_of(writer, on_vectors(code, 8, {hold(writer, value.sum)}, bytes)));
  }
  const int size = register_bytes(dtype, value.lanes), spare = 32 - 8 * bytes;
  if (!is_signed(dtype)) {
    const Register kept = constant(writer, u32, value.lanes, (1 << 8 * bytes) - 1).reg;
    return in_register(dtype, value.lanes,
                       combine_bits(writer, Op::bit_and, false, size, value.reg, kept));
  }
  const Register raised = vector_result(writer, Code::vpslld, size, {value.reg}, 0, spare);
  return in_register(dtype, value.lanes,
                     vector_result(writer, Code::vpsrad, size, {raised}, 0, spare));
}

Test test_of(Writer& writer, const Value& truth) {
  if (truth.test.number >= 0) return truth.test;
  return writer.test(with_operands(writer, Code::compare, truth.sum, 0), Condition::not_equal);
}

Value select_integer(Writer& writer, const Value& test, const Value& a, const Value& b) {
  const Test holds = test_of(writer, test);
  Instruction choice = in_registers(writer, Code::choose, b.sum, a.sum);
  choice.condition = holds.condition;
  choice.test = holds.number;
  Value chosen = from_sum(a.dtype, result_of(writer, choice));
  chosen.low = std::min(a.low, b.low);
  chosen.high = std::max(a.high, b.high);
  return chosen;
}

Value integer_operation(Writer& writer, Op op, const Value& a, const Value& b) {
  const DType dtype = a.dtype;
  if (a.known() && b.known()) {
    return from_sum(is_comparison(op) ? boolean : dtype,
                    ir::compute(op, dtype, {*a.known()}, {*b.known()}).integer);
  }
  if (dtype == boolean && a.reg != none && b.reg != none && a.mask_bytes == b.mask_bytes)
    return mask_operation(writer, op, a, b);
  if (is_comparison(op)) return compare(writer, op, a, b);
  const auto is_less = [&](const Value& x, const Value& y) {
    return compare(writer, Op::less, x, y);
  };
  switch (op) {
    case Op::negate: return from_sum(dtype, a.sum * -1);
    case Op::add: return from_sum(dtype, add(writer, a.sum, b.sum));
    case Op::subtract: return from_sum(dtype, add(writer, a.sum, b.sum * -1));
    case Op::multiply:
      if (a.known()) return from_sum(dtype, b.sum * *a.known());
      if (b.known()) return from_sum(dtype, a.sum * *b.known());
      return from_sum(dtype, combined(writer, Code::multiply, a.sum, b.sum));
    case Op::divide:
    case Op::fmod: return from_sum(dtype, divide(writer, op, a, b));
    case Op::absolute:
      if (!is_signed(dtype)) return a;
      return from_sum(dtype, select_integer(writer, is_less(a, from_sum(dtype, 0)),
                                            from_sum(dtype, a.sum * -1), a)
                                 .sum);
    case Op::minimum: return select_integer(writer, is_less(a, b), a, b);
    case Op::maximum: return select_integer(writer, is_less(a, b), b, a);
    case Op::bit_not:
      if (dtype != boolean) return from_sum(dtype, add(writer, a.sum * -1, -1));
      return truth_of(writer, {test_of(writer, a).number, inverse(test_of(writer, a).condition)});
    case Op::bit_and:
    case Op::bit_or:
    case Op::bit_xor: return bitwise(writer, op, a, b);
    case Op::shift_left:
    case Op::shift_right: return from_sum(dtype, shift(writer, op, a, b));
    default: fail("the x86 emitter has no {} of {}", name_of(op), name_of(dtype));
  }
}

}  // namespace frit::x86
