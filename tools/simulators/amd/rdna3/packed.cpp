// VOP3P: pairs of 16-bit numbers, dot products, mixed precision, and matrices.
#include <algorithm>

#include "amd/rdna3/lanewise.hpp"

namespace simulator::amd {
namespace {

template <class T, class Function>
void run_packed(Wave& wave, const Instruction& instruction) {
  std::array<Lanes<u32>, 3> sources{};
  for (int i = 0; i < 3 && instruction.sources[i].kind != Operand::absent; ++i)
    sources[i] = wave.read(instruction.sources[i], sources[i]);
  Lanes<u32> results{};
  for (const int half : {0, 1}) {
    const u32 selects = half == 0 ? instruction.select_low : instruction.select_high;
    const u32 negates = half == 0 ? instruction.negate_low : instruction.negate_high;
    for (int lane = 0; lane < lanes; ++lane) {
      const auto source = [&](int i) {
        return from_bits<T>((sources[i][lane] >> (bit(selects, i) ? 16 : 0)) ^
                            (bit(negates, i) ? 0x8000 : 0));
      };
      const T result = Function{}(source(0), source(1), source(2));
      results[lane] |= (to_bits(result) & 0xffff) << 16 * half;
    }
  }
  wave.write(instruction, results);
}

template <class T, class Function>
void add_packed(Opcodes& opcodes, int code, const char* name, int sources, Function /*function*/) {
  // A constant of a float instruction is an f16 in the lower half.
  constexpr Type type = std::is_same_v<T, Half> ? Type::f16 : Type::b32;
  opcodes.add(
      Format::vop3p, code,
      {name, run_packed<T, Function>, Type::b32, {type, type, sources > 2 ? type : Type::none}});
}

template <class Result>
void run_mixed(Wave& wave, const Instruction& instruction) {
  std::array<Lanes<float>, 3> sources;
  Lanes<u32> bits;
  for (int i = 0; i < 3; ++i) {
    bits = wave.read(instruction.sources[i], bits);
    if (instruction.sources[i].type == Type::f16) {
      std::ranges::transform(bits, sources[i].begin(), from_half);
    } else {
      sources[i] = std::bit_cast<Lanes<float>>(bits);
    }
  }
  for (int lane = 0; lane < lanes; ++lane)
    bits[lane] = to_bits<Result>(std::fma(sources[0][lane], sources[1][lane], sources[2][lane]));
  wave.write(instruction, bits);
}

/// The bits that negate the operands of other instructions say here which have a sign.
void run_byte_dot(Wave& wave, const Instruction& instruction) {
  static std::atomic<i64>& dots = counter("dot products");
  ++dots;
  if (instruction.negate_high != 0 || bit(instruction.negate_low, 2) ||
      instruction.select_low != 0 || instruction.select_high != 7)
    reject("unknown modifier of a dot product");
  std::array<Lanes<u32>, 3> sources{};
  for (int i = 0; i < 3; ++i) sources[i] = wave.read(instruction.sources[i], sources[i]);
  for (int lane = 0; lane < lanes; ++lane) {
    for (int shift = 0; shift < 32; shift += 8) {
      const auto factor = [&](int i) {
        const u32 byte = sources[i][lane] >> shift & 0xff;
        return bit(instruction.negate_low, i) ? (byte ^ 0x80) - 0x80 : byte;
      };
      sources[2][lane] += factor(0) * factor(1);
    }
  }
  wave.write(instruction, sources[2]);
}

float from_bfloat(u16 bits) { return std::bit_cast<float>(u32{bits} << 16); }

/// Lane n and lane n + 16 both hold row n of A, and column n of B. Register i of the sums holds
/// rows 2i and 2i + 1.
template <float (*widen)(u16)>
void multiply_matrices(Wave& wave, const Instruction& instruction) {
  constexpr int side = 16;
  static std::atomic<i64>& products = counter("matrix products");
  ++products;
  if (wave.is_wide || wave.active() != ~0U) reject("WMMA needs all 32 lanes of a wave");
  if (instruction.negate_low != 0 || instruction.negate_high != 0)
    reject("unknown modifier of WMMA");
  std::array<std::array<std::array<float, side>, side>, 2> operands;  // by depth, then by line
  for (int which = 0; which < 2; ++which) {
    if (instruction.sources[which].kind != Operand::vector) reject("WMMA needs vector registers");
    for (int depth = 0; depth < side; ++depth) {
      const Lanes<u32>& pairs = wave.vector(instruction.sources[which].index + depth / 2);
      if (!std::equal(pairs.begin(), pairs.begin() + side, pairs.begin() + side))
        reject("the halves of a wave give WMMA different operands");
      for (int line = 0; line < side; ++line)
        operands[which][depth][line] = widen(pairs[line] >> depth % 2 * 16);
    }
  }
  const Operand& addend = instruction.sources[2];
  std::array<Lanes<float>, side / 2> sums;
  for (int i = 0; i < side / 2; ++i) {
    if (addend.kind == Operand::vector) {
      sums[i] = std::bit_cast<Lanes<float>>(wave.vector(addend.index + i));
    } else {
      sums[i].fill(from_bits<float>(wave.read_scalar(addend)));
    }
  }
  for (int row = 0; row < side; ++row) {
    float* line = &sums[row / 2][row % 2 * side];
    for (int depth = 0; depth < side; ++depth) {
      for (int column = 0; column < side; ++column)
        line[column] += operands[0][depth][row] * operands[1][depth][column];
    }
  }
  for (int i = 0; i < side / 2; ++i)
    wave.vector(instruction.result.index + i) = std::bit_cast<Lanes<u32>>(sums[i]);
}

}  // namespace

void add_packed_opcodes(Opcodes& opcodes) {
  add_packed<u16>(opcodes, 1, "v_pk_mul_lo_u16", 2, [](u32 a, u32 b, u32) { return a * b; });
  add_packed<u16>(opcodes, 2, "v_pk_add_i16", 2, [](u32 a, u32 b, u32) { return a + b; });
  add_packed<u16>(opcodes, 3, "v_pk_sub_i16", 2, [](u32 a, u32 b, u32) { return a - b; });
  add_packed<u16>(opcodes, 4, "v_pk_lshlrev_b16", 2,
                  [](u32 a, u32 b, u32) { return b << (a & 15); });
  add_packed<u16>(opcodes, 5, "v_pk_lshrrev_b16", 2,
                  [](u32 a, u32 b, u32) { return b >> (a & 15); });
  add_packed<i16>(opcodes, 6, "v_pk_ashrrev_i16", 2,
                  [](i32 a, i32 b, i32) { return b >> (a & 15); });
  add_packed<i16>(opcodes, 7, "v_pk_max_i16", 2, [](i32 a, i32 b, i32) { return std::max(a, b); });
  add_packed<i16>(opcodes, 8, "v_pk_min_i16", 2, [](i32 a, i32 b, i32) { return std::min(a, b); });
  add_packed<u16>(opcodes, 9, "v_pk_mad_u16", 3, [](u32 a, u32 b, u32 c) { return a * b + c; });
  add_packed<u16>(opcodes, 10, "v_pk_add_u16", 2, [](u32 a, u32 b, u32) { return a + b; });
  add_packed<u16>(opcodes, 11, "v_pk_sub_u16", 2, [](u32 a, u32 b, u32) { return a - b; });
  add_packed<u16>(opcodes, 12, "v_pk_max_u16", 2, [](u32 a, u32 b, u32) { return std::max(a, b); });
  add_packed<u16>(opcodes, 13, "v_pk_min_u16", 2, [](u32 a, u32 b, u32) { return std::min(a, b); });
  add_packed<Half>(opcodes, 14, "v_pk_fma_f16", 3,
                   [](double a, double b, double c) { return a * b + c; });
  add_packed<Half>(opcodes, 15, "v_pk_add_f16", 2,
                   [](double a, double b, double) { return a + b; });
  add_packed<Half>(opcodes, 16, "v_pk_mul_f16", 2,
                   [](double a, double b, double) { return a * b; });

  constexpr std::array<Type, 4> words{Type::b32, Type::b32, Type::b32};
  opcodes.add(Format::vop3p, 22, {"v_dot4_i32_iu8", run_byte_dot, Type::b32, words});

  constexpr std::array<Type, 4> mixed{Type::f32, Type::f32, Type::f32};
  opcodes.add(Format::vop3p, 32, {"v_fma_mix_f32", run_mixed<float>, Type::f32, mixed});
  opcodes.add(Format::vop3p, 33, {"v_fma_mixlo_f16", run_mixed<Half>, Type::f16, mixed});
  opcodes.add(Format::vop3p, 34, {"v_fma_mixhi_f16", run_mixed<Half>, Type::f16, mixed});

  constexpr std::array<Type, 4> matrices{Type::b256, Type::b256, Type::b256};
  opcodes.add(Format::vop3p, 64,
              {"v_wmma_f32_16x16x16_f16", multiply_matrices<from_half>, Type::b256, matrices});
  opcodes.add(Format::vop3p, 65,
              {"v_wmma_f32_16x16x16_bf16", multiply_matrices<from_bfloat>, Type::b256, matrices});
}

}  // namespace simulator::amd
