// Vector instructions on integers and bits, and those that move data between lanes.
#include <algorithm>
#include <limits>

#include "amd/rdna3/lanewise.hpp"

namespace simulator::amd {
namespace {

constexpr u32 low_24(u32 a) { return a & 0xffffff; }
constexpr i64 signed_24(u32 a) { return static_cast<i32>(a << 8) >> 8; }

template <class Value>
Value saturate(i64 value) {
  return std::clamp<i64>(value, std::numeric_limits<Value>::min(),
                         std::numeric_limits<Value>::max());
}

u32 permuted_byte(u64 bytes, u32 selector) {
  if (selector >= 12) return selector == 12 ? 0 : 0xff;
  if (selector >= 8) return bit(bytes, static_cast<int>(selector - 8) * 16 + 15) ? 0xff : 0;
  return bytes >> selector * 8 & 0xff;
}

void add_arithmetic(const VectorTable& v) {
  v(vop2(9), "mul_i32_i24", [](u32 a, u32 b) -> u32 { return signed_24(a) * signed_24(b); });
  v(vop2(10), "mul_hi_i32_i24",
    [](u32 a, u32 b) -> u32 { return signed_24(a) * signed_24(b) >> 32; });
  v(vop2(11), "mul_u32_u24", [](u32 a, u32 b) { return low_24(a) * low_24(b); });
  v(vop2(12), "mul_hi_u32_u24",
    [](u32 a, u32 b) -> u32 { return u64{low_24(a)} * low_24(b) >> 32; });
  v(vop2(37), "add_nc_u32", [](u32 a, u32 b) { return a + b; });
  v(vop2(38), "sub_nc_u32", [](u32 a, u32 b) { return a - b; });
  v(vop2(39), "subrev_nc_u32", [](u32 a, u32 b) { return b - a; });
  v(805, "sub_nc_i32", [](u32 a, u32 b) { return a - b; });
  v(806, "add_nc_i32", [](u32 a, u32 b) { return a + b; });
  v.saturating(vop2(37), [](u32 a, u32 b) { return saturate<u32>(i64{a} + b); });
  v.saturating(vop2(38), [](u32 a, u32 b) { return saturate<u32>(i64{a} - b); });
  v.saturating(805, [](i32 a, i32 b) { return saturate<i32>(i64{a} - b); });
  v.saturating(806, [](i32 a, i32 b) { return saturate<i32>(i64{a} + b); });
  v(522, "mad_i32_i24", [](u32 a, u32 b, u32 c) -> u32 { return signed_24(a) * signed_24(b) + c; });
  v(523, "mad_u32_u24", [](u32 a, u32 b, u32 c) { return low_24(a) * low_24(b) + c; });
  v(549, "sad_u32", [](u32 a, u32 b, u32 c) { return (a > b ? a - b : b - a) + c; });
  v(581, "xad_u32", [](u32 a, u32 b, u32 c) { return (a ^ b) + c; });
  v(582, "lshl_add_u32", [](u32 a, u32 b, u32 c) { return (a << (b & 31)) + c; });
  v(583, "add_lshl_u32", [](u32 a, u32 b, u32 c) { return (a + b) << (c & 31); });
  v(597, "add3_u32", [](u32 a, u32 b, u32 c) { return a + b + c; });
  v(812, "mul_lo_u32", [](u32 a, u32 b) { return a * b; });
  v(813, "mul_hi_u32", [](u32 a, u32 b) -> u32 { return u64{a} * b >> 32; });
  v(814, "mul_hi_i32", [](i32 a, i32 b) -> u32 { return i64{a} * b >> 32; });
}

void add_carries(const VectorTable& v) {
  using Word = Carried<u32>;
  v(vop2(32), "add_co_ci_u32", [](u32 a, u32 b, bool c) {
    return Word{a + b + c, (u64{a} + b + c) >> 32 != 0};
  });
  v(vop2(33), "sub_co_ci_u32", [](u32 a, u32 b, bool c) {
    return Word{a - b - c, u64{b} + c > a};
  });
  v(vop2(34), "subrev_co_ci_u32", [](u32 a, u32 b, bool c) {
    return Word{b - a - c, u64{a} + c > b};
  });
  v(768, "add_co_u32", [](u32 a, u32 b) { return Word{a + b, a + b < a}; });
  v(769, "sub_co_u32", [](u32 a, u32 b) { return Word{a - b, b > a}; });
  v(770, "subrev_co_u32", [](u32 a, u32 b) { return Word{b - a, a > b}; });
  v(766, "mad_u64_u32", [](u32 a, u32 b, u64 c) {
    return Carried<u64>{u64{a} * b + c, u64{a} * b + c < c};
  });
  v(767, "mad_i64_i32", [](i32 a, i32 b, i64 c) {
    const __int128 sum = __int128{a} * b + c;
    return Carried<u64>{static_cast<u64>(sum), sum < 0};
  });
}

void add_bits(const VectorTable& v) {
  v(vop1(1), "mov_b32", [](u32 a) { return a; });
  v(vop1(55), "not_b32", [](u32 a) { return ~a; });
  v(vop1(56), "bfrev_b32", [](u32 a) {
    u32 reversed = 0;
    for (int i = 0; i < 32; ++i) reversed |= (a >> i & 1) << (31 - i);
    return reversed;
  });
  v(vop1(57), "clz_i32_u32", [](u32 a) { return a == 0 ? -1 : std::countl_zero(a); });
  v(vop1(58), "ctz_i32_b32", [](u32 a) { return a == 0 ? -1 : std::countr_zero(a); });
  v(vop1(59), "cls_i32",
    [](i32 a) { return a == a >> 31 ? -1 : std::countl_zero(static_cast<u32>(a ^ a >> 31)); });
  v(vop2(1), "cndmask_b32", [](u32 a, u32 b, bool c) { return c ? b : a; });
  v(vop2(24), "lshlrev_b32", [](u32 a, u32 b) { return b << (a & 31); });
  v(vop2(25), "lshrrev_b32", [](u32 a, u32 b) { return b >> (a & 31); });
  v(vop2(26), "ashrrev_i32", [](u32 a, i32 b) { return b >> (a & 31); });
  v(vop2(27), "and_b32", [](u32 a, u32 b) { return a & b; });
  v(vop2(28), "or_b32", [](u32 a, u32 b) { return a | b; });
  v(vop2(29), "xor_b32", [](u32 a, u32 b) { return a ^ b; });
  v(vop2(30), "xnor_b32", [](u32 a, u32 b) { return ~(a ^ b); });
  v(528, "bfe_u32", [](u32 a, u32 b, u32 c) { return a >> (b & 31) & ((1U << (c & 31)) - 1); });
  v(529, "bfe_i32", [](i32 a, u32 b, u32 c) {
    const u32 unused = -c & 31;
    return unused == 0 ? 0 : a >> (b & 31) << unused >> unused;
  });
  v(530, "bfi_b32", [](u32 a, u32 b, u32 c) { return (a & b) | (~a & c); });
  v(534, "alignbit_b32", [](u32 a, u32 b, u32 c) -> u32 { return join(b, a) >> (c & 31); });
  v(535, "alignbyte_b32", [](u32 a, u32 b, u32 c) -> u32 { return join(b, a) >> (c & 3) * 8; });
  v(576, "xor3_b32", [](u32 a, u32 b, u32 c) { return a ^ b ^ c; });
  v(580, "perm_b32", [](u32 a, u32 b, u32 c) {
    u32 word = 0;
    for (int i = 0; i < 32; i += 8) word |= permuted_byte(join(b, a), c >> i & 0xff) << i;
    return word;
  });
  v(598, "lshl_or_b32", [](u32 a, u32 b, u32 c) { return a << (b & 31) | c; });
  v(599, "and_or_b32", [](u32 a, u32 b, u32 c) { return (a & b) | c; });
  v(600, "or3_b32", [](u32 a, u32 b, u32 c) { return a | b | c; });
  v(797, "bfm_b32", [](u32 a, u32 b) { return ((1U << (a & 31)) - 1) << (b & 31); });
  v(798, "bcnt_u32_b32", [](u32 a, u32 b) { return std::popcount(a) + b; });
  v(828, "lshlrev_b64", [](u32 a, u64 b) { return b << (a & 63); });
  v(829, "lshrrev_b64", [](u32 a, u64 b) { return b >> (a & 63); });
  v(830, "ashrrev_i64", [](u32 a, i64 b) { return b >> (a & 63); });
}

void add_narrow(const VectorTable& v) {
  v(577, "mad_u16", [](u16 a, u16 b, u16 c) -> u16 { return u32{a} * b + c; });
  v(595, "mad_i16", [](u16 a, u16 b, u16 c) -> u16 { return u32{a} * b + c; });
  v(601, "mad_u32_u16", [](u16 a, u16 b, u32 c) { return u32{a} * b + c; });
  v(602, "mad_i32_i16", [](i16 a, i16 b, u32 c) { return a * b + c; });
  v(771, "add_nc_u16", [](u16 a, u16 b) -> u16 { return a + b; });
  v(772, "sub_nc_u16", [](u16 a, u16 b) -> u16 { return a - b; });
  v(773, "mul_lo_u16", [](u16 a, u16 b) -> u16 { return u32{a} * b; });
  v(781, "add_nc_i16", [](u16 a, u16 b) -> u16 { return a + b; });
  v(782, "sub_nc_i16", [](u16 a, u16 b) -> u16 { return a - b; });
  v.saturating(771, [](u16 a, u16 b) { return saturate<u16>(a + b); });
  v.saturating(772, [](u16 a, u16 b) { return saturate<u16>(a - b); });
  v.saturating(781, [](i16 a, i16 b) { return saturate<i16>(a + b); });
  v.saturating(782, [](i16 a, i16 b) { return saturate<i16>(a - b); });
  v(803, "cvt_pk_u16_u32",
    [](u32 a, u32 b) { return saturate<u16>(a) | u32{saturate<u16>(b)} << 16; });
  v(804, "cvt_pk_i16_i32",
    [](i32 a, i32 b) { return (saturate<i16>(a) & 0xffff) | saturate<i16>(b) << 16; });
  v(824, "lshlrev_b16", [](u16 a, u16 b) -> u16 { return b << (a & 15); });
  v(825, "lshrrev_b16", [](u16 a, u16 b) -> u16 { return b >> (a & 15); });
  v(826, "ashrrev_i16", [](u16 a, i16 b) -> u16 { return b >> (a & 15); });
  v(866, "and_b16", [](u16 a, u16 b) -> u16 { return a & b; });
  v(867, "or_b16", [](u16 a, u16 b) -> u16 { return a | b; });
  v(868, "xor_b16", [](u16 a, u16 b) -> u16 { return a ^ b; });
}

/// The opcodes are those of min, max, min3, max3 and med3.
template <class T>
void add_extremes(const VectorTable& v, const std::string& type, const std::array<int, 5>& codes) {
  v(codes[0], "min_" + type, [](T a, T b) { return std::min(a, b); });
  v(codes[1], "max_" + type, [](T a, T b) { return std::max(a, b); });
  v(codes[2], "min3_" + type, [](T a, T b, T c) { return std::min(std::min(a, b), c); });
  v(codes[3], "max3_" + type, [](T a, T b, T c) { return std::max(std::max(a, b), c); });
  v(codes[4], "med3_" + type,
    [](T a, T b, T c) { return std::max(std::min(a, b), std::min(std::max(a, b), c)); });
  if constexpr (sizeof(T) == 4) {
    const int first = std::is_signed_v<T> ? 612 : 610;
    v(first, "maxmin_" + type, [](T a, T b, T c) { return std::min(std::max(a, b), c); });
    v(first + 1, "minmax_" + type, [](T a, T b, T c) { return std::max(std::min(a, b), c); });
  }
}

u32& lane_of(Wave& wave, const Operand& operand, u64 lane) {
  lane %= wave.is_wide ? 2 * lanes : lanes;
  return wave.vectors[lane / lanes * wave.vector_count + operand.index][lane % lanes];
}

/// Adds the bits of one half of a mask that lie below each lane.
template <int mask_half>
void count_below(Wave& wave, const Instruction& instruction) {
  Lanes<u32> masks, sums;
  masks = wave.read(instruction.sources[0], masks);
  sums = wave.read(instruction.sources[1], sums);
  for (int lane = 0; lane < lanes; ++lane) {
    const u64 below = (u64{1} << (wave.half * lanes + lane)) - 1;
    sums[lane] += std::popcount(masks[lane] & static_cast<u32>(below >> lanes * mask_half));
  }
  wave.write(instruction, sums);
}

/// Indexes the vector registers by M0.
template <bool indexes_result>
void move_relative(Wave& wave, const Instruction& instruction) {
  Operand from = instruction.sources[0], to = instruction.result;
  const u64 index = u64{(indexes_result ? to : from).index} + wave.scalars[m0];
  // Out of range, a write is dropped and a read gives the first register.
  const bool is_outside = index >= static_cast<u64>(wave.vector_count);
  if (is_outside && indexes_result) return;
  (indexes_result ? to : from).index = is_outside ? 0 : index;
  Lanes<u32> values;
  wave.write_vector(to.index, wave.read(from, values));
}

void add_lanes(const VectorTable& v) {
  constexpr Type word = Type::b32;
  constexpr int to_scalar = Opcode::whole_wave | Opcode::writes_scalar;
  const auto read_first = [](Wave& wave, const Instruction& i) {
    const u64 active = wave.mask(exec);
    wave.write_scalar(i.result,
                      lane_of(wave, i.sources[0], active == 0 ? 0 : std::countr_zero(active)));
  };
  const auto read = [](Wave& wave, const Instruction& i) {
    wave.write_scalar(i.result, lane_of(wave, i.sources[0], wave.read_scalar(i.sources[1])));
  };
  const auto write = [](Wave& wave, const Instruction& i) {
    lane_of(wave, i.result, wave.read_scalar(i.sources[1])) = wave.read_scalar(i.sources[0]);
  };
  const auto swap = [](Wave& wave, const Instruction& i) {
    const Lanes<u32> held = wave.vector(i.result.index);
    wave.write_vector(i.result.index, wave.vector(i.sources[0].index));
    wave.write_vector(i.sources[0].index, held);
  };
  v.add(
      vop1(0), "nop", [](Wave&, const Instruction&) {}, Type::none, {}, 0);
  v.add(vop1(2), "readfirstlane_b32", read_first, word, {word}, to_scalar);
  v.add(vop1(66), "movreld_b32", move_relative<true>, word, {word}, 0);
  v.add(vop1(67), "movrels_b32", move_relative<false>, word, {word}, 0);
  v.add(vop1(101), "swap_b32", swap, word, {word}, 0);
  v.add(799, "mbcnt_lo_u32_b32", count_below<0>, word, {word, word}, 0);
  v.add(800, "mbcnt_hi_u32_b32", count_below<1>, word, {word, word}, 0);
  v.add(864, "readlane_b32", read, word, {word, word}, to_scalar);
  v.add(865, "writelane_b32", write, word, {word, word}, Opcode::whole_wave);
}

}  // namespace

void add_integer_opcodes(Opcodes& opcodes) {
  const VectorTable v(opcodes);
  add_arithmetic(v);
  add_carries(v);
  add_bits(v);
  add_narrow(v);
  add_lanes(v);
  add_extremes<i32>(v, "i32", {vop2(17), vop2(18), 538, 541, 544});
  add_extremes<u32>(v, "u32", {vop2(19), vop2(20), 539, 542, 545});
  add_extremes<i16>(v, "i16", {780, 778, 586, 589, 592});
  add_extremes<u16>(v, "u16", {779, 777, 587, 590, 593});
}

}  // namespace simulator::amd
