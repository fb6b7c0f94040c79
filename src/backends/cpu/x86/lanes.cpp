// Constants, and the operations that move lanes.
#include <bit>
#include <cstring>
#include <numeric>

#include "backends/cpu/x86/operations.hpp"
#include "ir/arithmetic.hpp"
#include "support/error.hpp"

namespace frit::x86 {
namespace {

Value with_bounds_of(Value value, const Value& other) {
  value.low = other.low;
  value.high = other.high;
  return value;
}

/// A vector that fits one register, of any type but bool.
Value listed(Writer& writer, DType dtype, std::span<const int64_t> lanes) {
  std::string bytes(register_bytes(dtype, count(lanes)), 0);
  const int size = lane_bytes(dtype);
  for (int at = 0; at < count(bytes); at += size)
    std::memcpy(&bytes[at], &lanes[at / size % count(lanes)], size);
  return in_register(dtype, count(lanes), writer.constant(Bank::vector, bytes));
}

/// The positions of the words that make up these lanes.
std::vector<int> words_of(std::span<const int> lanes, DType dtype) {
  const int each = lane_bytes(dtype) / 4;
  std::vector<int> words;
  for (const int lane : lanes) {
    for (int word = 0; word < each; ++word) words.push_back(lane * each + word);
  }
  return words;
}

std::vector<int> counting(int start, int size) {
  std::vector<int> numbers(size);
  std::iota(numbers.begin(), numbers.end(), start);
  return numbers;
}

}  // namespace

Value in_register(DType dtype, int lanes, Register reg) {
  Value value{.dtype = dtype, .lanes = lanes, .reg = reg};
  if (dtype < f32) {
    value.low = ir::lowest(is_half(dtype) ? u16 : dtype);
    value.high = ir::highest(is_half(dtype) ? u16 : dtype);
  }
  return value;
}

Value from_sum(DType dtype, const Sum& sum) {
  Value value = in_register(dtype, 1, none);
  value.sum = sum;
  if (sum.known()) value.low = value.high = sum.constant;
  return value;
}

Value constant(Writer& writer, DType dtype, int lanes, int64_t bits) {
  if (lanes == 1 && dtype < f32) return from_sum(dtype, bits);
  Value value = in_register(dtype, lanes, none);
  if (dtype == boolean && writer.has_avx512()) {
    value.reg = writer.constant(Bank::mask, std::string(2, bits == 0 ? '\0' : '\xff'));
  } else {
    const int parts = is_wide(writer, dtype, lanes) ? 2 : 1;
    value.reg =
        listed(writer, dtype, std::vector(lanes / parts, dtype == boolean ? -bits : bits)).reg;
    if (parts == 2) value.upper = value.reg;
  }
  value.bits = value.low = value.high = bits;
  return value;
}

Value float_constant(Writer& writer, DType dtype, int lanes, double number) {
  return constant(writer, dtype, lanes,
                  dtype == f64 ? std::bit_cast<int64_t>(number)
                               : std::bit_cast<std::uint32_t>(static_cast<float>(number)));
}

Value ramp(Writer& writer, DType dtype, int lanes) {
  Values numbers;
  for (int lane = 0; lane < lanes; ++lane) numbers.push_back(from_sum(dtype, lane));
  return assemble(writer, numbers);
}

Instruction on_vectors(Code code, int bytes, std::initializer_list<Register> sources, int span,
                       int64_t immediate) {
  Instruction instruction{.code = code,
                          .bytes = static_cast<std::uint8_t>(bytes),
                          .span = static_cast<std::uint8_t>(span == 0 ? bytes : span),
                          .immediate = immediate};
  std::ranges::copy(sources, instruction.operands.begin());
  return instruction;
}

Register vector_result(Writer& writer, Code code, int bytes,
                       std::initializer_list<Register> sources, int span, int64_t immediate) {
  return writer.compute(on_vectors(code, bytes, sources, span, immediate), Bank::vector);
}

Register first_lane(Writer& writer, const Value& scalar) {
  if (!scalar.is_sum()) return scalar.reg;
  return vector_result(writer, Code::to_vector, 16, {hold(writer, scalar.sum)},
                       lane_bytes(scalar.dtype));
}

Value splat(Writer& writer, const Value& scalar, int lanes) {
  const DType dtype = scalar.dtype;
  if (const auto bits = scalar.known()) return constant(writer, dtype, lanes, *bits);
  if (dtype == boolean) {
    const Value ones = from_sum(i32, scalar.sum * -1);
    if (!writer.has_avx512()) return lanes_to_mask(writer, splat(writer, ones, lanes));
    return in_register(
        boolean, lanes,
        writer.compute(on_vectors(Code::to_mask, 2, {hold(writer, ones.sum)}), Bank::mask));
  }
  const bool has_halves = is_wide(writer, dtype, lanes);
  const int bytes = register_bytes(dtype, has_halves ? lanes / 2 : lanes);
  const Code code = lane_bytes(dtype) == 4 ? Code::vbroadcastss
                    : bytes == 16          ? Code::vmovddup
                                           : Code::vbroadcastsd;
  Value value = in_register(
      dtype, lanes,
      vector_result(writer, code, bytes, {first_lane(writer, scalar)}, lane_bytes(dtype)));
  if (has_halves) value.upper = value.reg;
  return with_bounds_of(value, scalar);
}

Value extract(Writer& writer, const Value& vector, int lane) {
  const DType dtype = vector.dtype;
  if (vector.bits) return constant(writer, dtype, 1, *vector.bits);
  if (vector.is_wide()) {
    const int each = vector.lanes / 2;
    return extract(writer, half(writer, vector, lane / each), lane % each);
  }
  if (dtype == boolean)
    return from_sum(boolean, extract(writer, mask_to_lanes(writer, vector), lane).sum * -1);
  const int bytes = lane_bytes(dtype);
  const Register moved = permute(writer, vector.reg, vector.reg, vector.lanes * bytes / 4,
                                 words_of(std::array{lane}, dtype));
  if (dtype >= f32) return in_register(dtype, 1, moved);
  const Value word = from_sum(
      dtype,
      Sum::of(writer.compute(on_vectors(Code::from_vector, 8, {moved}, bytes), Bank::integer)));
  return with_bounds_of(is_signed(dtype) && vector.low < 0 ? wrap(writer, word) : word, vector);
}

Value assemble(Writer& writer, const Values& scalars) {
  const DType dtype = scalars[0].dtype;
  const int lanes = count(scalars);
  FRIT_ASSERT(std::has_single_bit(scalars.size()));
  if (dtype == boolean) {
    Values words;
    for (const Value& truth : scalars) words.push_back(from_sum(i32, truth.sum * -1));
    return lanes_to_mask(writer, assemble(writer, words));
  }
  std::vector<int64_t> numbers;
  for (const Value& scalar : scalars) {
    if (scalar.known()) numbers.push_back(*scalar.known());
  }
  Value value;
  if (count(numbers) == lanes && !is_wide(writer, dtype, lanes)) {
    value = listed(writer, dtype, numbers);
  } else if (lanes * lane_bytes(dtype) > 16) {
    const auto middle = scalars.begin() + lanes / 2;
    const Value low = assemble(writer, {scalars.begin(), middle});
    value = join(writer, low, assemble(writer, {middle, scalars.end()}));
  } else {
    value = in_register(dtype, lanes, first_lane(writer, scalars[0]));
    for (int lane = 1; lane < lanes; ++lane) {
      const Register next = first_lane(writer, scalars[lane]);
      value.reg = lane_bytes(dtype) == 8
                      ? vector_result(writer, Code::vunpcklpd, 16, {value.reg, next})
                      : vector_result(writer, Code::vinsertps, 16, {value.reg, next}, 4, lane << 4);
    }
  }
  value.low = std::ranges::min(scalars, {}, &Value::low).low;
  value.high = std::ranges::max(scalars, {}, &Value::high).high;
  return value;
}

Value shuffle(Writer& writer, const Value& a, const Value& b, std::span<const int> picks) {
  const DType dtype = a.dtype;
  const int lanes = count(picks);
  if (dtype == boolean) {
    const Value words = mask_to_lanes(writer, a);
    return lanes_to_mask(writer, shuffle(writer, words, mask_to_lanes(writer, b), picks));
  }
  if (lanes > 1 && !a.is_wide() && !is_wide(writer, dtype, lanes)) {
    return in_register(
        dtype, lanes,
        permute(writer, a.reg, b.reg, a.lanes * lane_bytes(dtype) / 4, words_of(picks, dtype)));
  }
  for (int which = 0; which < 2 && a.is_wide(); ++which) {
    if (std::ranges::equal(picks, counting(which * a.lanes / 2, a.lanes / 2)))
      return half(writer, a, which);
  }
  Values scalars;
  for (const int pick : picks)
    scalars.push_back(extract(writer, pick < a.lanes ? a : b, pick % a.lanes));
  return lanes == 1 ? scalars[0] : assemble(writer, scalars);
}

Value half(Writer& writer, const Value& vector, int which) {
  const int lanes = vector.lanes / 2;
  if (vector.bits) return constant(writer, vector.dtype, lanes, *vector.bits);
  Value part = vector;
  part.lanes = lanes;
  part.upper = none;
  if (vector.is_wide()) {
    part.reg = which == 0 ? vector.reg : vector.upper;
  } else if (vector.dtype == boolean && writer.has_avx512()) {
    if (which == 1)
      part.reg = writer.compute(on_vectors(Code::kshiftr, 2, {vector.reg}, 0, lanes), Bank::mask);
  } else {
    const int words =
        lanes * (vector.dtype == boolean ? vector.mask_bytes : lane_bytes(vector.dtype)) / 4;
    part.reg = permute(writer, vector.reg, vector.reg, 2 * words, counting(which * words, words));
  }
  return part;
}

Value join(Writer& writer, const Value& low, const Value& high) {
  const DType dtype = low.dtype;
  Value whole = in_register(dtype, 2 * low.lanes, low.reg);
  whole.low = std::min(low.low, high.low);
  whole.high = std::max(low.high, high.high);
  if (is_wide(writer, dtype, whole.lanes)) {
    whole.upper = high.reg;
  } else if (dtype != boolean) {
    const int words = low.lanes * lane_bytes(dtype) / 4;
    whole.reg = permute(writer, low.reg, high.reg, words, counting(0, 2 * words));
  } else if (writer.has_avx512()) {
    FRIT_ASSERT(low.lanes == 8);
    whole.reg = writer.compute(on_vectors(Code::kunpack, 2, {high.reg, low.reg}), Bank::mask);
  } else {
    std::vector<int> picks = counting(0, whole.lanes);
    for (int& pick : picks) pick *= low.mask_bytes / 4;
    whole.reg = permute(writer, low.reg, mask_for(writer, high, low.mask_bytes),
                        low.lanes * low.mask_bytes / 4, picks);
  }
  return whole;
}

}  // namespace frit::x86
