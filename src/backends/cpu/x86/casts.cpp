// Conversions between types.
#include <cmath>
#include <cstring>

#include "backends/cpu/x86/operations.hpp"
#include "ir/arithmetic.hpp"
#include "support/error.hpp"

namespace frit::x86 {
namespace {

using ir::Op;

constexpr int64_t top_bit = std::numeric_limits<int64_t>::min();

/// The same registers, as another type.
Value retyped(const Value& value, DType dtype) {
  Value result =
      value.is_sum() ? from_sum(dtype, value.sum) : in_register(dtype, value.lanes, value.reg);
  result.upper = value.upper;
  return result;
}

/// One instruction that converts every lane.
Value converted(Writer& writer, Code code, const Value& value, DType to) {
  const int bytes = register_bytes(to, value.lanes), from = lane_bytes(value.dtype);
  const int span = from < lane_bytes(to) ? from * value.lanes : register_bytes(from * value.lanes);
  return in_register(to, value.lanes, vector_result(writer, code, bytes, {value.reg}, span));
}

Value lane_by_lane(Writer& writer, const Value& vector, DType to) {
  Values scalars;
  for (int lane = 0; lane < vector.lanes; ++lane)
    scalars.push_back(cast(writer, extract(writer, vector, lane), to));
  return assemble(writer, scalars);
}

Value between_integers(Writer& writer, const Value& value, DType to) {
  const int lanes = value.lanes;
  const bool fits = value.within(to == u64 ? 0 : ir::lowest(to), ir::highest(to));
  Value result = retyped(value, to);
  if (value.bits) return constant(writer, to, lanes, ir::normalize({*value.bits}, to).integer);
  if (lanes > 1 && lane_bytes(value.dtype) < lane_bytes(to)) {
    result =
        converted(writer, is_signed(value.dtype) ? Code::vpmovsxdq : Code::vpmovzxdq, value, to);
  } else if (lanes > 1 && lane_bytes(value.dtype) > lane_bytes(to)) {
    std::vector<int> even(lanes);
    for (int lane = 0; lane < lanes; ++lane) even[lane] = 2 * lane;
    result.upper = none;
    result.reg = value.is_wide() ? permute(writer, value.reg, value.upper, lanes, even)
                                 : permute(writer, value.reg, value.reg, 2 * lanes, even);
  }
  if (!fits) return wrap(writer, result);
  result.low = value.low;
  result.high = value.high;
  return result;
}

Value scalar_to_float(Writer& writer, const Value& value, DType to) {
  if (value.dtype != u64 || value.low >= 0) {
    return in_register(to, 1,
                       vector_result(writer, Code::integer_to_float, 16, {hold(writer, value.sum)},
                                     lane_bytes(to)));
  }
  // Half of it is signed, and rounds the same way if it keeps the lost bit.
  const Value one = from_sum(u64, 1), as_signed = retyped(value, i64);
  const Value lost = apply(writer, Op::bit_and, value, one);
  const Value halved = cast(
      writer,
      retyped(apply(writer, Op::bit_or, apply(writer, Op::shift_right, value, one), lost), i64),
      to);
  const Value is_large = apply(writer, Op::less, as_signed, from_sum(i64, 0));
  const Value doubled = apply(writer, Op::add, halved, halved);
  return select(writer, is_large, doubled, cast(writer, as_signed, to));
}

Value scalar_to_integer(Writer& writer, const Value& value, DType to) {
  if (to != u64) {
    return from_sum(to, Sum::of(writer.compute(on_vectors(Code::float_to_integer, 8, {value.reg},
                                                          lane_bytes(value.dtype)),
                                               Bank::integer)));
  }
  const Value limit = float_constant(writer, value.dtype, 1, 0x1p63);
  const Value excess = cast(writer, apply(writer, Op::subtract, value, limit), i64);
  const Value large = apply(writer, Op::bit_xor, excess, from_sum(i64, top_bit));
  const Value is_small = apply(writer, Op::less, value, limit);
  return retyped(select(writer, is_small, cast(writer, value, i64), large), u64);
}

Value vector_to_float(Writer& writer, const Value& value, DType to) {
  const int lanes = value.lanes, to_f64 = to == f64 ? 1 : 0;
  const bool is_long = lane_bytes(value.dtype) == 8;
  if (value.fits_i32())
    return converted(writer, variant(Code::vcvtdq2ps, to_f64), cast(writer, value, i32), to);
  if (writer.has_avx512()) {
    const Code code = !is_long             ? Code::vcvtudq2ps
                      : value.dtype == i64 ? Code::vcvtqq2ps
                                           : Code::vcvtuqq2ps;
    return converted(writer, variant(code, to_f64), value, to);
  }
  if (is_long && to == f32) return lane_by_lane(writer, value, to);
  // Both halves of a lane convert exactly, so only their sum is rounded.
  const int places = is_long ? 32 : 16;
  const DType bits = is_long ? u64 : u32;
  const auto part = [&](Op op, int64_t operand, DType dtype) {
    Value taken = apply(writer, op, retyped(value, bits), constant(writer, bits, lanes, operand));
    if (!is_long) taken.low = 0, taken.high = 0xffff;
    return cast(writer, cast(writer, taken, dtype), to);
  };
  const Value upper = part(Op::shift_right, places, value.dtype == u64 ? u32 : i32);
  const Value lower = part(Op::bit_and, (int64_t{1} << places) - 1, u32);
  return multiply_add(writer, upper, float_constant(writer, to, lanes, is_long ? 0x1p32 : 0x1p16),
                      lower);
}

Value vector_to_integer(Writer& writer, const Value& value, DType to) {
  const int from_f64 = value.dtype == f64 ? 1 : 0;
  if (lane_bytes(to) == 4 && to != u32)
    return converted(writer, variant(Code::vcvttps2dq, from_f64), value, to);
  if (!writer.has_avx512()) return lane_by_lane(writer, value, to);
  const Code code = to == u32   ? Code::vcvttps2udq
                    : to == i64 ? Code::vcvttps2qq
                                : Code::vcvttps2uqq;
  return converted(writer, variant(code, from_f64), value, to);
}

/// The number in every lane of a constant vector of f32, if it is a small whole one.
std::optional<int> whole_constant(const Writer& writer, Register reg) {
  constexpr float largest = 1 << 16;
  const std::string_view bytes = writer.bytes_of(reg);
  if (bytes.empty() || !bytes.starts_with(bytes.substr(sizeof(float)))) return std::nullopt;
  float number = 0;
  std::memcpy(&number, bytes.data(), sizeof(float));
  if (!(std::abs(number) <= largest) || number != std::floor(number)) return std::nullopt;
  return static_cast<int>(number);
}

/// Quantising is round(x) + zero, of which the conversion itself does the rounding.
Value saturated(Writer& writer, const Value& value, DType to) {
  const int lanes = value.lanes, bytes = register_bytes(f32, lanes);
  const auto before_rounding = [&](Register reg) {
    const Instruction* rounding =
        writer.definition(reg, writer.has_avx512() ? Code::vrndscaleps : Code::vroundps);
    return rounding != nullptr && rounding->immediate % 4 == 0 ? rounding->operands[first] : none;
  };
  Register x = before_rounding(value.reg);
  int zero = 0;
  if (const Instruction* sum = writer.definition(value.reg, Code::vaddps)) {
    if (const std::optional<int> shift = whole_constant(writer, sum->operands[second])) {
      x = before_rounding(sum->operands[first]);
      zero = x == none ? 0 : *shift;
    }
  }
  const Code conversion = x == none ? Code::vcvttps2dq : Code::vcvtps2dq;
  if (x == none) x = value.reg;
  const auto limit = [&](int64_t end) {
    return float_constant(writer, f32, lanes, static_cast<double>(end - zero)).reg;
  };
  // The first gives its second operand for a NaN.
  const Register raised = vector_result(writer, Code::vmaxps, bytes, {x, limit(ir::lowest(to))});
  const Register clamped =
      vector_result(writer, Code::vminps, bytes, {raised, limit(ir::highest(to))});
  Register whole = vector_result(writer, conversion, bytes, {clamped});
  if (zero != 0)
    whole =
        vector_result(writer, Code::vpaddd, bytes, {whole, constant(writer, i32, lanes, zero).reg});
  const Value result = in_register(to, lanes, whole), real = in_register(f32, lanes, x);
  if (!is_signed(to)) return result;
  return select(writer, apply(writer, Op::equal, real, real), result,
                constant(writer, to, lanes, 0));
}

Value widen_half(Writer& writer, const Value& value) {
  const Register packed = value.lanes == 1 ? first_lane(writer, value) : pack(writer, value);
  const int bytes = register_bytes(f32, value.lanes);
  return in_register(f32, value.lanes,
                     vector_result(writer, Code::vcvtph2ps, bytes, {packed}, bytes / 2));
}

Value round_to_half(Writer& writer, const Value& value) {
  const int bytes = register_bytes(f32, value.lanes);
  const Register packed =
      vector_result(writer, Code::vcvtps2ph, register_bytes(bytes / 2), {value.reg}, bytes);
  const Register spread = vector_result(writer, Code::vpmovzxwd, bytes, {packed}, bytes / 2);
  return value.lanes == 1 ? extract(writer, in_register(f16, 4, spread), 0)
                          : in_register(f16, value.lanes, spread);
}

}  // namespace

Code widening_code(DType dtype) {
  return variant(size_of(dtype) == 1 ? Code::vpmovsxbd : Code::vpmovsxwd, is_signed(dtype) ? 0 : 1);
}

Register pack(Writer& writer, const Value& vector) {
  const DType dtype = vector.dtype;
  const Instruction* widened = writer.definition(vector.reg, widening_code(dtype));
  if (widened != nullptr && widened->area == Area::none) return widened->operands[first];
  if (vector.lanes > 8) {
    FRIT_ASSERT(size_of(dtype) == 2);
    const Register low = pack(writer, half(writer, vector, 0));
    return permute(writer, low, pack(writer, half(writer, vector, 1)), 4, {0, 1, 2, 3, 4, 5, 6, 7});
  }
  // The lanes are within their type, so these saturate nothing.
  const Register upper = vector.lanes == 8 ? half(writer, vector, 1).reg : vector.reg;
  const int unsigned_lanes = is_signed(dtype) ? 0 : 1;
  const Register words =
      vector_result(writer, variant(Code::vpackssdw, unsigned_lanes), 16, {vector.reg, upper});
  return size_of(dtype) == 2
             ? words
             : vector_result(writer, variant(Code::vpacksswb, unsigned_lanes), 16, {words, words});
}

Value cast(Writer& writer, const Value& value, DType to) {
  const DType from = value.dtype;
  const int lanes = value.lanes;
  if (from == to) return value;
  if (to == boolean) return apply(writer, Op::not_equal, value, constant(writer, from, lanes, 0));
  if (from == boolean && (lanes > 1 || is_float(to))) {
    const Value one =
        is_float(to) ? float_constant(writer, to, lanes, 1) : constant(writer, to, lanes, 1);
    return select(writer, value, one, constant(writer, to, lanes, 0));
  }
  const bool are_integers = !is_float(from) && !is_float(to);
  if (is_wide(writer, to, lanes) || (value.is_wide() && !are_integers)) {
    const Value low = cast(writer, half(writer, value, 0), to);
    return join(writer, low, cast(writer, half(writer, value, 1), to));
  }
  if (are_integers) return between_integers(writer, value, to);
  if (is_half(from) || is_half(to)) {
    FRIT_ASSERT(std::minmax(from, to) == std::minmax(f16, f32));
    return from == f16 ? widen_half(writer, value) : round_to_half(writer, value);
  }
  if (!is_float(from)) return (lanes == 1 ? scalar_to_float : vector_to_float)(writer, value, to);
  if (saturates(from, to, lanes)) return saturated(writer, value, to);
  if (!is_float(to)) return (lanes == 1 ? scalar_to_integer : vector_to_integer)(writer, value, to);
  const int from_f64 = from == f64 ? 1 : 0;
  if (lanes > 1) return converted(writer, variant(Code::vcvtps2pd, from_f64), value, to);
  return in_register(to, 1,
                     vector_result(writer, variant(Code::vcvtss2sd, from_f64), 16,
                                   {value.reg, value.reg}, lane_bytes(from)));
}

Value bitcast(Writer& writer, const Value& value, DType to) {
  if (value.dtype == boolean || to == boolean) return cast(writer, value, to);
  if (value.is_sum() && to >= f32) return in_register(to, 1, first_lane(writer, value));
  if (value.lanes == 1 && !value.is_sum() && to < f32)
    return extract(writer, in_register(to, 2, value.reg), 0);
  const Value result = retyped(value, to);
  return to >= f32 || is_signed(to) == is_signed(value.dtype) ? result : wrap(writer, result);
}

}  // namespace frit::x86
