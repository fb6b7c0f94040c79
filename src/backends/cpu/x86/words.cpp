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

Value load_words(Writer& writer, const Place& place, const Value& offset, int lanes,
                 std::optional<DType> widened) {
  const Value words = load(writer, words_from(writer, place, offset), from_sum(i64, 0),
                           from_sum(boolean, 1), widened ? lanes / 2 : lanes);
  if (!widened) return words;
  const Code code = widened == i8 ? Code::vpmovsxbw : Code::vpmovzxbw;
  return in_register(i32, lanes, vector_result(writer, code, 4 * lanes, {words.reg}, 2 * lanes));
}

void store_words(Writer& writer, const Place& place, const Value& offset, const Value& words) {
  store(writer, words_from(writer, place, offset), from_sum(i64, 0), words, from_sum(boolean, 1));
}

Value dot(Writer& writer, const Value& sum, const Value& a, const Value& b, DType left,
          DType right) {
  const int bytes = register_bytes(i32, sum.lanes);
  const auto result = [&](Code code, std::initializer_list<Register> sources) {
    return in_register(sum.dtype, sum.lanes, vector_result(writer, code, bytes, sources));
  };
  if (left == bf16) return result(Code::vdpbf16ps, {sum.reg, a.reg, b.reg});
  if (left == i16)
    return result(Code::vpaddd, {sum.reg, result(Code::vpmaddwd, {a.reg, b.reg}).reg});
  FRIT_ASSERT(left != right);
  return result(Code::vpdpbusd, {sum.reg, (left == u8 ? a : b).reg, (left == u8 ? b : a).reg});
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
