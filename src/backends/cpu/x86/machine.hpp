#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

/// x86-64 instructions between selection and encoding. Control flow is still structured, and the
/// registers are virtual until `allocate_registers` has run.
namespace frit::x86 {

/// What an instruction's operands may be. `first`, `second` and `third` are its sources.
enum class Form : std::uint8_t {
  unary,             ///< `first` may be in memory
  unary_immediate,   ///< likewise
  unary_register,    ///< `first` is a register
  shift,             ///< likewise, with an immediate
  binary,            ///< `second` may be in memory
  binary_immediate,  ///< likewise
  commutative,       ///< either source may be in memory
  comparison,        ///< as binary_immediate; the result may be a mask register
  mask_comparison,   ///< the result is one
  blend,             ///< as binary, with a mask in `third`
  fused,             ///< first * second + third; it overwrites one of them
  tied,              ///< overwrites `first`; `second` may be in memory, or absent for an immediate
  tied_commutative,
  tied_third,  ///< overwrites `first`; `third` may be in memory
  registers,   ///< no source may be in memory
  load,        ///< has an address
  gather,      ///< overwrites its mask, `third`; its result shares no register
  store,       ///< has an effect, such as storing `first` at its address
  division,    ///< overwrites rax and rdx; `second` may be in memory
  marker,      ///< is control flow
};

// The packed and scalar variants of a float operation, in the order that `variant` relies on.
#define FRIT_X86_FLOATS(X, name, form) \
  X(name##ps, form) X(name##pd, form) X(name##ss, form) X(name##sd, form)

/// The instructions that have the name of their mnemonic, and whose form says how to encode them.
// clang-format off
#define FRIT_X86_REGULAR(X)                                                                       \
  FRIT_X86_FLOATS(X, vadd, commutative) FRIT_X86_FLOATS(X, vmul, commutative)                     \
  FRIT_X86_FLOATS(X, vsub, binary) FRIT_X86_FLOATS(X, vdiv, binary)                               \
  FRIT_X86_FLOATS(X, vmin, binary) FRIT_X86_FLOATS(X, vmax, binary)                               \
  FRIT_X86_FLOATS(X, vcmp, comparison)                                                            \
  X(vsqrtps, unary) X(vsqrtpd, unary)                                                             \
  X(vsqrtss, binary) X(vsqrtsd, binary)                                                           \
  X(vroundps, unary_immediate) X(vroundpd, unary_immediate)                                       \
  X(vrndscaleps, unary_immediate) X(vrndscalepd, unary_immediate)                                 \
  X(vandps, commutative) X(vorps, commutative) X(vxorps, commutative) X(vandnps, binary)          \
  X(vpand, commutative) X(vpor, commutative) X(vpxor, commutative) X(vpandn, binary)              \
  X(vpandd, commutative) X(vpord, commutative) X(vpxord, commutative) X(vpandnd, binary)          \
  X(vpaddd, commutative) X(vpaddq, commutative) X(vpsubd, binary) X(vpsubq, binary)               \
  X(vpmulld, commutative) X(vpmullq, commutative) X(vpmuludq, commutative)                        \
  X(vpminsd, commutative) X(vpminsq, commutative) X(vpminud, commutative) X(vpminuq, commutative) \
  X(vpmaxsd, commutative) X(vpmaxsq, commutative) X(vpmaxud, commutative) X(vpmaxuq, commutative) \
  X(vpabsd, unary) X(vpabsq, unary)                                                               \
  X(vpslld, shift) X(vpsllq, shift) X(vpsrld, shift) X(vpsrlq, shift)                             \
  X(vpsrad, shift) X(vpsraq, shift)                                                               \
  X(vpsllvd, binary) X(vpsllvq, binary) X(vpsrlvd, binary) X(vpsrlvq, binary)                     \
  X(vpsravd, binary) X(vpsravq, binary)                                                           \
  X(vpcmpeqd, commutative) X(vpcmpeqq, commutative) X(vpcmpgtd, binary) X(vpcmpgtq, binary)       \
  X(vpcmpd, mask_comparison) X(vpcmpq, mask_comparison)                                           \
  X(vpcmpud, mask_comparison) X(vpcmpuq, mask_comparison)                                         \
  X(vblendvps, blend) X(vblendvpd, blend) X(vblendmps, binary) X(vblendmpd, binary)               \
  X(vcvtdq2ps, unary) X(vcvtdq2pd, unary) X(vcvtudq2ps, unary) X(vcvtudq2pd, unary)               \
  X(vcvtqq2ps, unary_register) X(vcvtqq2pd, unary)                                                \
  X(vcvtuqq2ps, unary_register) X(vcvtuqq2pd, unary)                                              \
  X(vcvttps2dq, unary) X(vcvttpd2dq, unary_register)                                              \
  X(vcvttps2udq, unary) X(vcvttpd2udq, unary_register)                                            \
  X(vcvttps2qq, unary) X(vcvttpd2qq, unary) X(vcvttps2uqq, unary) X(vcvttpd2uqq, unary)           \
  X(vcvtps2pd, unary) X(vcvtpd2ps, unary_register) X(vcvtss2sd, binary) X(vcvtsd2ss, binary)      \
  X(vcvtph2ps, unary) X(vcvtps2ph, shift)                                                         \
  X(vpmovsxbd, unary) X(vpmovzxbd, unary) X(vpmovsxwd, unary) X(vpmovzxwd, unary)                 \
  X(vpsllw, shift) X(vpsrlw, shift) X(vpsraw, shift)                                              \
  X(vpmaddubsw, binary) X(vpmaddwd, commutative) X(vcvtps2dq, unary)                              \
  X(vpmovsxdq, unary) X(vpmovzxdq, unary)                                                         \
  X(vpackssdw, binary) X(vpackusdw, binary) X(vpacksswb, binary) X(vpackuswb, binary)             \
  X(vbroadcastss, unary) X(vbroadcastsd, unary) X(vmovddup, unary)                                \
  X(vpermilps, unary_immediate) X(vpermpd, unary_immediate) X(vpermps, binary)                    \
  X(vunpcklps, binary) X(vunpcklpd, binary) X(vunpckhps, binary) X(vunpckhpd, binary)             \
  X(vshufps, binary_immediate) X(vblendps, binary_immediate) X(vperm2f128, binary_immediate)      \
  X(vinsertps, binary_immediate) X(vinsertf128, binary_immediate)                                 \
  X(vinsertf32x4, binary_immediate) X(vinsertf64x4, binary_immediate)                             \
  X(vextractf128, shift) X(vextractf32x4, shift) X(vextractf64x4, shift)

#define FRIT_X86_FUSED(X) \
  FRIT_X86_FLOATS(X, fmadd, fused) FRIT_X86_FLOATS(X, fnmadd, fused)  \
  FRIT_X86_FLOATS(X, fmsub, fused) FRIT_X86_FLOATS(X, fnmsub, fused)

/// The other instructions. Those on integers compute in 64 bits.
#define FRIT_X86_OTHER(X)                                                                         \
  X(parameter, registers) /* of the function; the immediate is its register */                    \
  X(move, unary)          /* within any bank; it also loads `span` bytes */                       \
  X(store, store)         /* `span` bytes, from any bank */                                       \
  X(prefetch, store)                                                                              \
  X(sign_extend, unary) X(zero_extend, unary) /* from `span` bytes */                             \
  X(lea, load) X(add, tied_commutative) X(subtract, tied) X(multiply, tied_commutative)           \
  X(bit_and, tied_commutative) X(bit_or, tied_commutative) X(bit_xor, tied_commutative)           \
  X(negate, tied) X(shl, tied) X(shr, tied) X(sar, tied)                                          \
  X(shlx, registers) X(shrx, registers) X(sarx, registers)                                        \
  X(multiply_high, division) /* unsigned */                                                       \
  X(quotient, division) X(remainder, division) /* signed if the immediate is 1 */                 \
  X(compare, binary) X(set, registers)                                                            \
  X(choose, tied) /* `second` if the condition holds */                                           \
  X(to_vector, registers) X(from_vector, registers) /* `span` bytes of an integer */              \
  X(integer_to_float, registers) X(float_to_integer, registers) /* a float of `span` bytes */     \
  X(to_mask, registers) X(from_mask, registers) X(expand_mask, registers)                         \
  X(kand, registers) X(kor, registers) X(kxor, registers) X(kandn, registers) X(knot, registers)  \
  X(kunpack, registers) X(kshiftr, registers)                                                     \
  X(vpermi2ps, tied_third)                                                                        \
  X(vpdpbusd, tied_third) X(vdpbf16ps, tied_third)                                                \
  X(tilezero, store) X(tileloadd, store) X(tilestored, store) /* the immediate is the tile */     \
  /* A byte of the immediate for each tile. A signed or unsigned left and right operand. */       \
  X(tdpbssd, store) X(tdpbsud, store) X(tdpbusd, store) X(tdpbuud, store) X(tdpbf16ps, store)     \
  X(masked_load, load) X(masked_store, store) /* the immediate is the bytes of an element */      \
  X(narrowing_store, store)                   /* likewise */                                      \
  X(gather, gather) /* the immediate is the bytes of an index, and `span` those of all */         \
  X(begin_loop, marker) X(end_loop, marker) /* which repeats while its condition holds */         \
  X(begin_if, marker) X(otherwise, marker) X(end_if, marker)
// clang-format on

#define FRIT_X86_CODES(X) FRIT_X86_REGULAR(X) FRIT_X86_FUSED(X) FRIT_X86_OTHER(X)

enum class Code : std::uint8_t {
#define FRIT_X86_NAME(name, form) name,
  FRIT_X86_CODES(FRIT_X86_NAME)
#undef FRIT_X86_NAME
};

inline Form form_of(Code code) {
#define FRIT_X86_FORM(name, form) Form::form,
  static constexpr Form forms[] = {FRIT_X86_CODES(FRIT_X86_FORM)};
#undef FRIT_X86_FORM
  return forms[static_cast<int>(code)];
}

/// The code that is `steps` after another in the lists above.
constexpr Code variant(Code code, int steps) {
  return static_cast<Code>(static_cast<int>(code) + steps);
}

/// With x86's own numbers, in which the lowest bit inverts.
enum class Condition : std::uint8_t {
  always = 0,
  below = 2,
  above_equal,
  equal,
  not_equal,
  below_equal,
  above,
  less = 12,
  greater_equal,
  less_equal,
  greater,
};
constexpr Condition inverse(Condition condition) {
  return static_cast<Condition>(static_cast<int>(condition) ^ 1);
}

enum class Bank : std::uint8_t { integer, vector, mask };

/// The number of a virtual register. After allocation it is bank * bank_size + the real number.
using Register = std::int32_t;
constexpr Register none = -1;
constexpr int bank_size = 32;
constexpr Register rax = 0, rcx = 1, rdx = 2, rsp = 4, rsi = 6, rdi = 7;

/// What an address counts from, beside its registers.
enum class Area : std::uint8_t { none, pointer, frame, constants };

enum Slot : std::int8_t { no_slot = -1, first, second, third, base, index, slots };

struct Instruction {
  Code code = Code::move;
  std::uint8_t bytes = 8;  ///< of the result, and of the sources but the last
  std::uint8_t span = 8;   ///< of the last source, which is the one that may be in memory
  /// Of the `compare` before it. A load or a store is skipped unless it holds; the load gives zero.
  Condition condition = Condition::always;
  Slot memory = no_slot;  ///< the source that the address stands in for
  Area area = Area::none;
  std::uint8_t scale = 1;   ///< of the index
  bool broadcasts = false;  ///< whether the memory has one element, for every lane
  Register result = none;
  std::array<Register, slots> operands{none, none, none, none, none};
  std::int32_t displacement = 0;
  std::int32_t test = -1;  ///< for the Writer: the number of the `compare`
  std::int64_t immediate = 0;

  friend bool operator==(const Instruction&, const Instruction&) = default;
};
using Instructions = std::vector<Instruction>;

/// The source that may be in memory, if the instruction has no address yet.
inline Slot memory_slot(const Instruction& instruction) {
  if (instruction.area != Area::none) return no_slot;
  switch (form_of(instruction.code)) {
    case Form::unary:
    case Form::unary_immediate: return first;
    case Form::binary:
    case Form::binary_immediate:
    case Form::commutative:
    case Form::comparison:
    case Form::mask_comparison:
    case Form::blend:
    case Form::fused:
    case Form::tied:
    case Form::tied_commutative:
    case Form::division: return instruction.operands[second] == none ? no_slot : second;
    case Form::tied_third: return third;
    default: return no_slot;
  }
}

/// Whether `first` and `second` may change places.
inline bool commutes(const Instruction& instruction) {
  const Form form = form_of(instruction.code);
  return (form == Form::commutative || form == Form::fused || form == Form::tied_commutative) &&
         instruction.operands[second] != none;
}

/// The first source that may be taken from memory and that `wanted` accepts. It may swap the
/// sources to bring that about.
template <class Predicate>
Slot choose_memory_slot(Instruction& instruction, const Predicate& wanted) {
  const Slot slot = memory_slot(instruction);
  auto& operands = instruction.operands;
  if (slot == no_slot || wanted(operands[slot])) return slot;
  if (commutes(instruction) && wanted(operands[first])) {
    std::swap(operands[first], operands[second]);
    return second;
  }
  return form_of(instruction.code) == Form::fused && wanted(operands[third]) ? third : no_slot;
}

struct VirtualRegister {
  Bank bank = Bank::integer;
  std::uint8_t bytes = 8;
  bool is_variable = false;  ///< whether it is written more than once
  /// If not negative, no instruction defines it: it is at this offset among the constants.
  std::int32_t constant = -1;
};

struct MachineFunction {
  std::string name;
  Instructions instructions;
  std::vector<VirtualRegister> registers;
  std::string constants;
  std::int64_t frame_bytes = 0;
  bool has_avx512 = false;
};

}  // namespace frit::x86
