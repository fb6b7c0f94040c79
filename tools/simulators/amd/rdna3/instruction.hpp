#pragma once

#include <array>
#include <memory>
#include <span>
#include <vector>

#include "common/report.hpp"

namespace simulator::amd {

struct Wave;
struct Instruction;
using Run = void (*)(Wave&, const Instruction&);

/// What an operand holds, which decides its registers and how a constant is widened.
enum class Type : u8 { none, b16, f16, b32, f32, b64, i64, f64, mask, b96, b128, b256, b512 };

constexpr bool is_narrow(Type type) { return type == Type::b16 || type == Type::f16; }
constexpr bool is_float(Type type) {
  return type == Type::f16 || type == Type::f32 || type == Type::f64;
}

// Numbers of scalar registers.
constexpr int vcc = 106, null_register = 124, m0 = 125, exec = 126, discarded = 128;

struct Operand {
  enum Kind : u8 { absent, scalar, vector, constant, condition };

  Kind kind = absent;
  Type type = Type::none;
  u8 words = 0;
  bool high = false;  ///< the upper 16 bits
  bool negate = false, absolute = false;
  bool is_implied = false;  ///< assembly does not show it
  u16 code = 0;             ///< as it is encoded
  u16 index = 0;            ///< of its first register
  u64 value = 0;
};

/// The tables of opcodes. VOP1, VOP2 and VOPC share that of VOP3, as they do in hardware.
enum class Format : u8 { sop2, sopk, sop1, sopc, sopp, smem, vop3, vop3p, ds, flat, mubuf };

struct Opcode {
  enum Trait : u16 {
    accumulates = 1,  ///< its last source is its destination
    multiplies_literal = 2,
    adds_literal = 4,
    carries = 8,  ///< it writes a mask besides its result
    writes_scalar = 16,
    whole_wave = 32,  ///< it runs once, not once for each 32 lanes
    compares = 64,    ///< its last source is the condition, from the opcode
    reads_vcc = 128,  ///< as a fourth source
    branches = 256,
    ends_flow = 512,  ///< the next instruction does not follow it
    two_addresses = 1024,
    atomic = 2048,
  };

  [[nodiscard]] bool is(Trait trait) const { return (traits & trait) != 0; }

  std::string name;
  Run run = nullptr;
  Type result = Type::none;
  std::array<Type, 4> sources{};
  int traits = 0;
  Run saturating = nullptr;  ///< for integers with the clamp bit
};

enum class Segment : u8 { flat, scratch, global };

struct Instruction {
  Run run = nullptr;
  bool by_halves = false;
  bool clamp = false;
  u8 output_scale = 0;
  u8 select_low = 0, select_high = 0, negate_low = 0, negate_high = 0;  ///< a bit for each source
  Segment segment = Segment::global;
  Operand result, carry;
  std::array<Operand, 4> sources;
  i32 offset = 0, second_offset = 0;
  Instruction* next = nullptr;
  Instruction* target = nullptr;
  std::unique_ptr<std::array<Instruction, 2>> pair;  ///< of a dual issue

  const Opcode* opcode = nullptr;  ///< null if it is unknown, or a pair
  Format format = Format::sopp;
  u64 address = 0;
  std::array<u32, 3> words{};
  int length = 1;
};

class Opcodes {
 public:
  Opcode& add(Format format, int code, Opcode opcode);
  [[nodiscard]] Opcode* find(Format format, u32 code) const;

 private:
  std::array<std::vector<std::unique_ptr<Opcode>>, 11> tables_;
};

void add_scalar_opcodes(Opcodes& opcodes);
void add_control_opcodes(Opcodes& opcodes);
void add_integer_opcodes(Opcodes& opcodes);
void add_float_opcodes(Opcodes& opcodes);
void add_comparison_opcodes(Opcodes& opcodes);
void add_packed_opcodes(Opcodes& opcodes);
void add_memory_opcodes(Opcodes& opcodes);

/// One that is unknown, or has an unknown modifier, is rejected when it runs.
Instruction decode(const std::array<u32, 3>& words, u64 address, bool wave32);
/// In LLVM's syntax.
std::string to_string(const Instruction& instruction);

}  // namespace simulator::amd
