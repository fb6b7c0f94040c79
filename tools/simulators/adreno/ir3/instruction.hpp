#pragma once

#include <array>
#include <span>
#include <vector>

#include "common/report.hpp"

namespace simulator::adreno::ir3 {

constexpr u32 lanes = 64;
using Lanes = std::array<u32, lanes>;
using Mask = u64;

/// Registers are numbered by component, so r1.x is 4. A wave has one copy of the shared ones.
constexpr u32 first_shared = 48 * 4, end_shared = 56 * 4, first_predicate = 62 * 4;
/// a1.x, which is added to the place of a constant that is stored.
constexpr u32 constant_base = 61 * 4 + 1;

enum class Type : u8 { f16, f32, u16, u32, s16, s32, u8, u8_32 };
constexpr bool is_half(Type type) { return static_cast<int>(type) % 2 == 0; }
constexpr bool is_float(Type type) { return type <= Type::f32; }
constexpr u32 bytes_of(Type type) { return type >= Type::u8 ? 1 : is_half(type) ? 2 : 4; }

enum class Rounding : u8 { zero, even };

struct Operand {
  enum Kind : u8 { none, reg, constant, immediate, table };
  Kind kind = none;
  u32 value = 0;
  bool half = false, negated = false, absolute = false;
  bool advances = false;  ///< to the next register with each repetition
};

/// How an operation reads its operands, and widens a half result.
enum class Domain : u8 { real, natural, integer, bits };

struct Instruction;

struct Operation {
  const char* name;
  Domain domain;
  int operands;
  /// Half operands have been widened.
  void (*apply)(const Instruction&, Lanes& result, const Lanes&, const Lanes&, const Lanes&);
  bool compares = false;
  bool has_wide_result = false;  ///< even of half operands
};

/// Null for one that is not simulated. Three-operand ones are numbered from 16 in their second
/// encoding.
const Operation* operation_of(int category, u32 opcode);

enum class Action : u8 {
  nop,
  end,
  jump,
  branch,      ///< on the first source
  branch_or,   ///< on either of two
  branch_and,  ///< on both
  branch_any,  ///< for the whole wave
  branch_all,
  elect,  ///< one thread goes on, and the others jump
  enter_preamble,
  leave_preamble,
  predicate_true,
  predicate_false,
  predicate_end,
  move,
  shuffle,  ///< several moves at once
  compute,
  sample,
  load_global,
  store_global,
  load_shared,
  store_shared,
  load_private,
  store_private,
  store_constant,
  store_image,
  barrier,
  fence,
};

struct Instruction {
  u64 word = 0;
  int category = 0;
  const char* name = "";
  Action action = Action::nop;
  const Operation* operation = nullptr;
  bool waits_for_memory = false;  ///< (sy)
  bool waits_for_units = false;   ///< (ss)
  bool joins = false;             ///< (jp)
  bool saturates = false, halves_sum = false;
  u32 repeats = 0, nops = 0, condition = 0;
  Type type = Type::u32, source_type = Type::u32;
  Rounding rounding = Rounding::zero;
  /// Of a memory access: the first source is the address or the coordinates, and the second what
  /// is stored.
  std::array<Operand, 4> results, sources;
  i32 offset = 0;  ///< in bytes, or for a jump in instructions
  u32 count = 1, image = 0, sampler = 0, components = 0;
};

/// Rejects a word that is not simulated.
Instruction decode(u64 word);
/// In the syntax of Mesa's disassembler.
std::string to_string(const Instruction& instruction);

struct Program {
  std::vector<Instruction> instructions;
  u32 full_registers = 0;
  bool has_half_registers = false;
};

/// Decodes code once, and then adds it to the file FRIT_SIMULATOR_LISTING, if that is set.
const Program& program_of(std::span<const std::byte> code);

}  // namespace simulator::adreno::ir3
