// The scalar ALU. A function takes the sources and then SCC, which it may change.
#include <algorithm>

#include "amd/rdna3/lanewise.hpp"

namespace simulator::amd {
namespace {

/// Stands for a source that an instruction lacks.
struct Unused {
  explicit Unused(u64 /*bits*/) {}
};

template <class Value>
constexpr Type scalar_type = std::is_same_v<Value, Unused> ? Type::none : type_of<Value>;

template <class Function, class Signature = decltype(&Function::operator())>
struct Scalar;

/// A result of type bool is a comparison's, and goes to SCC.
template <class Function, class Result, class A, class B>
struct Scalar<Function, Result (Function::*)(A, B, bool&) const> {
  static void run(Wave& wave, const Instruction& instruction) {
    const Result result =
        Function{}(static_cast<A>(wave.read_scalar(instruction.sources[0])),
                   static_cast<B>(wave.read_scalar(instruction.sources[1])), wave.scc);
    if constexpr (std::is_same_v<Result, bool>)
      wave.scc = result;
    else
      wave.write_scalar(instruction.result, result);
  }
  static constexpr Type result = std::is_same_v<Result, bool> ? Type::none : type_of<Result>;
  static constexpr std::array<Type, 4> sources{scalar_type<A>, scalar_type<B>};
};

struct ScalarTable {
  template <class Function>
  void operator()(int code, std::string_view name, Function /*function*/, int traits = 0) const {
    add(code, name, Scalar<Function>::run, Scalar<Function>::result, Scalar<Function>::sources,
        traits);
  }
  [[gnu::noinline]] void add(int code, std::string_view name, Run run, Type result,
                             const std::array<Type, 4>& sources, int traits = 0) const {
    opcodes.add(format, code, {"s_" + std::string(name), run, result, sources, traits});
  }

  Opcodes& opcodes;
  Format format;
};

/// Sets SCC to whether a result is not zero.
template <class T>
T tested(T value, bool& scc) {
  scc = value != 0;
  return value;
}

u32 with_carry(u64 sum, bool& scc) {
  scc = sum >> 32 != 0;
  return static_cast<u32>(sum);
}

u32 with_overflow(i64 sum, bool& scc) {
  scc = sum != static_cast<i32>(sum);
  return static_cast<u32>(sum);
}

template <class T>
T extract(T a, u32 place) {
  constexpr u32 bits = sizeof(T) * 8;
  const u32 width = std::min(field(place, 22, 16), bits);
  return width == 0 ? 0 : a >> place % bits << (bits - width) >> (bits - width);
}

void add_arithmetic(const ScalarTable& s) {
  s(0, "add_u32", [](u32 a, u32 b, bool& c) { return with_carry(u64{a} + b, c); });
  s(1, "sub_u32", [](u32 a, u32 b, bool& c) { return with_carry(u64{a} - b, c); });
  s(2, "add_i32", [](i32 a, i32 b, bool& c) { return with_overflow(i64{a} + b, c); });
  s(3, "sub_i32", [](i32 a, i32 b, bool& c) { return with_overflow(i64{a} - b, c); });
  s(4, "addc_u32", [](u32 a, u32 b, bool& c) { return with_carry(u64{a} + b + c, c); });
  s(5, "subb_u32", [](u32 a, u32 b, bool& c) { return with_carry(u64{a} - b - c, c); });
  s(14, "lshl1_add_u32", [](u32 a, u32 b, bool& c) { return with_carry(u64{a} * 2 + b, c); });
  s(15, "lshl2_add_u32", [](u32 a, u32 b, bool& c) { return with_carry(u64{a} * 4 + b, c); });
  s(16, "lshl3_add_u32", [](u32 a, u32 b, bool& c) { return with_carry(u64{a} * 8 + b, c); });
  s(17, "lshl4_add_u32", [](u32 a, u32 b, bool& c) { return with_carry(u64{a} * 16 + b, c); });
  s(18, "min_i32", [](i32 a, i32 b, bool& c) { return (c = a < b) ? a : b; });
  s(19, "min_u32", [](u32 a, u32 b, bool& c) { return (c = a < b) ? a : b; });
  s(20, "max_i32", [](i32 a, i32 b, bool& c) { return (c = a >= b) ? a : b; });
  s(21, "max_u32", [](u32 a, u32 b, bool& c) { return (c = a >= b) ? a : b; });
  s(44, "mul_i32", [](u32 a, u32 b, bool&) { return a * b; });
  s(45, "mul_hi_u32", [](u32 a, u32 b, bool&) -> u32 { return u64{a} * b >> 32; });
  s(46, "mul_hi_i32", [](i32 a, i32 b, bool&) -> u32 { return i64{a} * b >> 32; });
  s(50, "pack_ll_b32_b16", [](u32 a, u32 b, bool&) { return (a & 0xffff) | b << 16; });
  s(51, "pack_lh_b32_b16", [](u32 a, u32 b, bool&) { return (a & 0xffff) | (b & 0xffff0000); });
  s(52, "pack_hh_b32_b16", [](u32 a, u32 b, bool&) { return a >> 16 | (b & 0xffff0000); });
  s(53, "pack_hl_b32_b16", [](u32 a, u32 b, bool&) { return a >> 16 | b << 16; });
}

/// Also adds the form that combines a source with EXEC, and saves the old EXEC.
template <class T, class Function>
void add_logic(Opcodes& opcodes, const char* name, int code, int saving_code,
               Function /*function*/) {
  constexpr int wide = sizeof(T) / 8;
  ScalarTable{opcodes, Format::sop2}(
      code + wide, fmt::format("{}_b{}", name, 32 << wide),
      [](T a, T b, bool& c) { return tested<T>(Function{}(a, b), c); });
  const auto save = [](Wave& wave, const Instruction& instruction) {
    const Operand mask{.kind = Operand::scalar, .words = 1 + wide, .index = exec};
    const auto old = static_cast<T>(wave.read_scalar(mask));
    const auto source = static_cast<T>(wave.read_scalar(instruction.sources[0]));
    wave.write_scalar(instruction.result, old);
    wave.write_scalar(mask, tested<T>(Function{}(source, old), wave.scc));
  };
  ScalarTable{opcodes, Format::sop1}.add(saving_code + wide,
                                         fmt::format("{}_saveexec_b{}", name, 32 << wide), save,
                                         type_of<T>, {type_of<T>});
}

/// The 64-bit form of each of these follows the 32-bit one.
template <class T>
void add_both_widths(Opcodes& opcodes) {
  using Signed = std::make_signed_t<T>;
  constexpr int wide = sizeof(T) / 8;
  constexpr u32 bits = 32 << wide;
  const auto named = [](const char* name) { return name + std::to_string(bits); };
  add_logic<T>(opcodes, "and", 22, 32, [](T a, T b) { return a & b; });
  add_logic<T>(opcodes, "or", 24, 34, [](T a, T b) { return a | b; });
  add_logic<T>(opcodes, "xor", 26, 36, [](T a, T b) { return a ^ b; });
  add_logic<T>(opcodes, "nand", 28, 38, [](T a, T b) { return ~(a & b); });
  add_logic<T>(opcodes, "nor", 30, 40, [](T a, T b) { return ~(a | b); });
  add_logic<T>(opcodes, "xnor", 32, 42, [](T a, T b) { return ~(a ^ b); });
  add_logic<T>(opcodes, "and_not1", 34, 48, [](T a, T b) { return a & ~b; });
  add_logic<T>(opcodes, "or_not1", 36, 50, [](T a, T b) { return a | ~b; });

  const ScalarTable two{opcodes, Format::sop2}, one{opcodes, Format::sop1},
      test{opcodes, Format::sopc};
  two(8 + wide, named("lshl_b"), [](T a, u32 b, bool& c) { return tested<T>(a << b % bits, c); });
  two(10 + wide, named("lshr_b"), [](T a, u32 b, bool& c) { return tested<T>(a >> b % bits, c); });
  two(12 + wide, named("ashr_i"),
      [](Signed a, u32 b, bool& c) { return tested<T>(a >> b % bits, c); });
  two(38 + 2 * wide, named("bfe_u"), [](T a, u32 b, bool& c) { return tested(extract(a, b), c); });
  two(39 + 2 * wide, named("bfe_i"),
      [](Signed a, u32 b, bool& c) { return tested(extract(a, b), c); });
  two(42 + wide, named("bfm_b"),
      [](u32 a, u32 b, bool&) { return ((T{1} << a % bits) - 1) << b % bits; });
  two(48 + wide, named("cselect_b"), [](T a, T b, bool& c) { return c ? a : b; });

  one(wide, named("mov_b"), [](T a, Unused, bool&) { return a; });
  one(
      2 + wide, named("cmov_b"), [](T a, T old, bool& c) { return c ? a : old; },
      Opcode::accumulates);
  one(4 + wide, named("brev_b"), [](T a, Unused, bool&) {
    T reversed = 0;
    for (u32 i = 0; i < bits; ++i) reversed |= (a >> i & 1) << (bits - 1 - i);
    return reversed;
  });
  one(8 + wide, named("ctz_i32_b"),
      [](T a, Unused, bool&) { return a == 0 ? -1 : std::countr_zero(a); });
  one(10 + wide, named("clz_i32_u"),
      [](T a, Unused, bool&) { return a == 0 ? -1 : std::countl_zero(a); });
  one(12 + wide, wide == 0 ? "cls_i32" : "cls_i32_i64", [](Signed a, Unused, bool&) {
    const auto differing = static_cast<T>(a < 0 ? ~a : a);
    return differing == 0 ? -1 : std::countl_zero(differing);
  });
  one(
      16 + wide, named("bitset0_b"), [](u32 a, T old, bool&) { return old & ~(T{1} << a % bits); },
      Opcode::accumulates);
  one(
      18 + wide, named("bitset1_b"), [](u32 a, T old, bool&) { return old | T{1} << a % bits; },
      Opcode::accumulates);
  one(24 + wide, named("bcnt1_i32_b"),
      [](T a, Unused, bool& c) { return tested(std::popcount(a), c); });
  one(30 + wide, named("not_b"), [](T a, Unused, bool& c) { return tested<T>(~a, c); });

  test(12 + 2 * wide, named("bitcmp0_b"),
       [](T a, u32 b, bool&) { return (a >> b % bits & 1) == 0; });
  test(13 + 2 * wide, named("bitcmp1_b"),
       [](T a, u32 b, bool&) { return (a >> b % bits & 1) != 0; });
}

template <class T>
void add_comparisons(const ScalarTable& s, const std::string& prefix, const char* type, int first) {
  s(first, prefix + "_eq_" + type, [](T a, T b, bool&) { return a == b; });
  s(first + 1, prefix + "_lg_" + type, [](T a, T b, bool&) { return a != b; });
  if (sizeof(T) == 8) return;
  s(first + 2, prefix + "_gt_" + type, [](T a, T b, bool&) { return a > b; });
  s(first + 3, prefix + "_ge_" + type, [](T a, T b, bool&) { return a >= b; });
  s(first + 4, prefix + "_lt_" + type, [](T a, T b, bool&) { return a < b; });
  s(first + 5, prefix + "_le_" + type, [](T a, T b, bool&) { return a <= b; });
}

}  // namespace

void add_scalar_opcodes(Opcodes& opcodes) {
  add_arithmetic({opcodes, Format::sop2});
  add_both_widths<u32>(opcodes);
  add_both_widths<u64>(opcodes);

  const ScalarTable one{opcodes, Format::sop1}, test{opcodes, Format::sopc},
      k{opcodes, Format::sopk};
  one(14, "sext_i32_i8", [](u32 a, Unused, bool&) -> i32 { return static_cast<i8>(a); });
  one(15, "sext_i32_i16", [](u32 a, Unused, bool&) -> i32 { return static_cast<i16>(a); });
  one(21, "abs_i32", [](i32 a, Unused, bool& c) { return tested<u32>(std::abs(i64{a}), c); });
  add_comparisons<i32>(test, "cmp", "i32", 0);
  add_comparisons<u32>(test, "cmp", "u32", 6);
  add_comparisons<u64>(test, "cmp", "u64", 16);
  add_comparisons<i32>(k, "cmpk", "i32", 3);
  add_comparisons<u32>(k, "cmpk", "u32", 9);
  k(0, "movk_i32", [](u32 a, Unused, bool&) { return a; });
  k(
      2, "cmovk_i32", [](u32 a, u32 old, bool& c) { return c ? a : old; }, Opcode::accumulates);
  k(
      15, "addk_i32", [](i32 a, i32 old, bool& c) { return with_overflow(i64{a} + old, c); },
      Opcode::accumulates);
  k(
      16, "mulk_i32", [](u32 a, u32 old, bool&) { return a * old; }, Opcode::accumulates);
}

}  // namespace simulator::amd
