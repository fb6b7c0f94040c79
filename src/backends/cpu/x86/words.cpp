// Packed elements, their dot products, and AMX's tiles.
#include "backends/cpu/x86/operations.hpp"
#include "support/error.hpp"

namespace frit::x86 {
namespace {

/// The words that start at an element.
Place words_from(Writer& writer, const Place& place, const Value& offset) {
  return {i32, place.area,
          add(writer, place.start, offset.sum * static_cast<int64_t>(size_of(place.dtype))),
          place.changes};
}

}  // namespace

Value load_words(Writer& writer, const Place& place, const Value& offset, int lanes) {
  return load(writer, words_from(writer, place, offset), from_sum(i64, 0), from_sum(boolean, 1),
              lanes);
}

Value alternate_bytes(Writer& writer, const Value& words, DType dtype, bool are_odd) {
  const auto shifted = [&](Code code, Register reg) {
    return vector_result(writer, code, register_bytes(i32, words.lanes), {reg}, 0, 8);
  };
  if (dtype == u8 && !are_odd)
    return apply(writer, ir::Op::bit_and, words, constant(writer, i32, words.lanes, 0x00ff00ff));
  return in_register(i32, words.lanes,
                     shifted(dtype == i8 ? Code::vpsraw : Code::vpsrlw,
                             are_odd ? words.reg : shifted(Code::vpsllw, words.reg)));
}

void store_words(Writer& writer, const Place& place, const Value& offset, const Value& words) {
  store(writer, words_from(writer, place, offset), from_sum(i64, 0), words, from_sum(boolean, 1));
}

Value dot(Writer& writer, const Value& sum, const Value& a, const Value& b,
          std::span<const int64_t> attributes) {
  const auto left = static_cast<DType>(attributes[0]);
  const auto result = [&](Code code, std::initializer_list<Register> sources) {
    return in_register(sum.dtype, sum.lanes,
                       vector_result(writer, code, register_bytes(i32, sum.lanes), sources));
  };
  const auto add_pairs = [&](Register x, Register y) {
    return result(Code::vpaddd, {sum.reg, result(Code::vpmaddwd, {x, y}).reg});
  };
  if (left == bf16) return result(Code::vdpbf16ps, {sum.reg, a.reg, b.reg});
  if (left == i16) return add_pairs(a.reg, b.reg);
  FRIT_ASSERT(attributes[0] != attributes[1]);
  const Register natural = (left == u8 ? a : b).reg, whole = (left == u8 ? b : a).reg;
  if (attributes[2] == 0) return result(Code::vpdpbusd, {sum.reg, natural, whole});
  return add_pairs(result(Code::vpmaddubsw, {natural, whole}).reg,
                   constant(writer, i32, sum.lanes, 0x00010001).reg);
}

void move_tile(Writer& writer, Code code, int64_t tile, const Place& place, const Value& offset,
               int64_t pitch) {
  FRIT_ASSERT(place.area == Area::pointer);
  Instruction instruction{.code = code, .area = place.area, .immediate = tile};
  Sum start = words_from(writer, place, offset).start;
  if (fits_immediate(start.constant))
    instruction.displacement = static_cast<std::int32_t>(std::exchange(start.constant, 0));
  instruction.operands[base] = hold(writer, start);
  instruction.operands[index] = hold(writer, pitch * static_cast<int64_t>(size_of(place.dtype)));
  writer.effect(instruction);
}

void multiply_tiles(Writer& writer, std::span<const int64_t> attributes) {
  const auto left = static_cast<DType>(attributes[3]), right = static_cast<DType>(attributes[4]);
  writer.effect({.code = left == bf16
                             ? Code::tdpbf16ps
                             : variant(Code::tdpbssd, (left == u8 ? 2 : 0) + (right == u8 ? 1 : 0)),
                 .immediate = attributes[0] | attributes[1] << 8 | attributes[2] << 16});
}

}  // namespace frit::x86
