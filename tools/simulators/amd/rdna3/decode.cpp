// The encodings of chapter 15 of the RDNA3 manual.
#include <algorithm>
#include <bit>
#include <numbers>

#include "amd/rdna3/wave.hpp"
#include "common/half.hpp"

namespace simulator::amd {
namespace {

constexpr u32 literal_code = 255, first_vector_code = 256, scc_code = 253;
constexpr u32 first_vop2 = 256, first_vop1 = 384;

struct Unknown {};

const Opcodes& opcodes() {
  static const Opcodes* const instance = [] {
    auto* all = new Opcodes;
    for (const auto add :
         {add_scalar_opcodes, add_control_opcodes, add_integer_opcodes, add_float_opcodes,
          add_comparison_opcodes, add_packed_opcodes, add_memory_opcodes}) {
      add(*all);
    }
    return all;
  }();
  return *instance;
}

void run_unknown(Wave& /*wave*/, const Instruction& instruction) {
  reject("unknown opcode in {:08X} {:08X} at {:#x}", instruction.words[0], instruction.words[1],
         instruction.address);
}

/// Both halves read their operands before either writes.
void run_pair(Wave& wave, const Instruction& instruction) {
  const auto& [x, y] = *instruction.pair;
  Lanes<u32>& first = wave.vector(x.result.index);
  Lanes<u32> held = first;
  x.run(wave, x);
  std::swap(first, held);
  y.run(wave, y);
  first = held;
}

constexpr i32 sign_extend(u32 value, int bits) {
  return static_cast<i32>(value << (32 - bits)) >> (32 - bits);
}

class Decoder {
 public:
  Decoder(Instruction& instruction, const std::array<u32, 3>& words, bool wave32)
      : out_(instruction), words_(words), first_(words[0]), second_(words[1]), wave32_(wave32) {}

  void decode() {
    if (!bit(first_, 31)) return short_vector();
    if (!bit(first_, 30)) return scalar_alu();
    size_ = out_.length = 2;
    switch (field(first_, 29, 26)) {
      case 0b0010: return dual();
      case 0b0011: return packed();
      case 0b0101: return long_vector();
      case 0b0110: return data_share();
      case 0b0111: return flat();
      case 0b1000: select(Format::mubuf, field(first_, 25, 18)); return;
      case 0b1101: return scalar_memory();
      default: throw Unknown{};
    }
  }

 private:
  const Opcode& select(Format format, u32 code) {
    const Opcode* opcode = opcodes().find(format, code);
    if (opcode == nullptr) throw Unknown{};
    out_.opcode = opcode;
    out_.format = format;
    out_.run = opcode->run;
    out_.by_halves = format >= Format::vop3 && !opcode->is(Opcode::whole_wave);
    return *opcode;
  }

  [[nodiscard]] u8 words_of(Type type) const {
    constexpr std::array<u8, 13> words{0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 4, 8, 16};
    return type == Type::mask && wave32_ ? 1 : words[static_cast<int>(type)];
  }

  u64 constant_value(u32 code, Type type) {
    constexpr std::array reals{
        0.5, -0.5, 1.0, -1.0, 2.0, -2.0, 4.0, -4.0, std::numbers::inv_pi / 2};
    if (code == null_register) return 0;
    if (code <= 208) return code <= 192 ? code - 128 : 192 - u64{code};
    if (code == 235 || code == 237) return code == 235 ? lds_aperture : scratch_aperture;
    if (code >= 240 && code <= 248) {
      const double real = reals[code - 240];
      if (type == Type::f16) return to_half(real);
      return words_of(type) == 2 ? std::bit_cast<u64>(real)
                                 : std::bit_cast<u32>(static_cast<float>(real));
    }
    if (code != literal_code) throw Unknown{};
    out_.length = size_ + 1;
    const u32 literal = words_[size_];
    if (type == Type::f64) return u64{literal} << 32;
    return type == Type::i64 ? static_cast<u64>(i64{static_cast<i32>(literal)}) : literal;
  }

  Operand source(u32 code, Type type) {
    if (type == Type::none) return {};
    Operand operand{Operand::scalar, type, words_of(type)};
    operand.code = operand.index = code;
    if (code >= first_vector_code) {
      operand.kind = Operand::vector;
      operand.index = code - first_vector_code;
    } else if (code == scc_code) {
      operand.kind = Operand::condition;
    } else if (code >= discarded || code == null_register) {
      operand.kind = Operand::constant;
      operand.value = constant_value(code, type);
    } else if (code > vcc + 1 && code < null_register) {
      throw Unknown{};  // the trap handler's
    }
    return operand;
  }

  Operand vector(u32 index, Type type) { return source(first_vector_code + index, type); }

  Operand scalar_result(u32 code, Type type) {
    Operand operand = source(code, type);
    if (operand.kind != Operand::constant) return operand;
    if (code != null_register) throw Unknown{};
    operand.kind = Operand::scalar;
    operand.index = discarded;
    return operand;
  }

  static Operand implied(Operand operand) {
    operand.is_implied = true;
    return operand;
  }
  static Operand immediate(u64 value) {
    return {.kind = Operand::constant,
            .type = Type::b32,
            .words = 1,
            .code = literal_code,
            .value = value};
  }

  void scalar_alu() {
    constexpr u32 sop1 = 0x7d, sopc = 0x7e, sopp = 0x7f, first_sopk = 0x60;
    const u32 code = field(first_, 29, 23), middle = field(first_, 22, 16);
    out_.offset = sign_extend(first_, 16);
    if (code == sopp) {
      select(Format::sopp, middle);
      return;
    }
    const Opcode& opcode = code == sop1         ? select(Format::sop1, field(first_, 15, 8))
                           : code == sopc       ? select(Format::sopc, middle)
                           : code >= first_sopk ? select(Format::sopk, code - first_sopk)
                                                : select(Format::sop2, code);
    out_.result = scalar_result(middle, opcode.result);
    if (out_.format != Format::sopk) {
      out_.sources[0] = source(field(first_, 7, 0), opcode.sources[0]);
      if (code != sop1) out_.sources[1] = source(field(first_, 15, 8), opcode.sources[1]);
    } else if (opcode.result == Type::none) {
      const bool is_unsigned = opcode.name.ends_with("u32");
      out_.sources = {source(middle, Type::b32),
                      immediate(is_unsigned ? first_ & 0xffff : out_.offset)};
    } else {
      out_.sources[0] = immediate(out_.offset);
    }
    if (opcode.is(Opcode::accumulates)) out_.sources[1] = implied(out_.result);
  }

  void scalar_memory() {
    const Opcode& opcode = select(Format::smem, field(first_, 25, 18));
    out_.result = scalar_result(field(first_, 12, 6), opcode.result);
    out_.sources = {source(field(first_, 5, 0) * 2, opcode.sources[0]),
                    source(field(second_, 31, 25), opcode.sources[1])};
    out_.offset = sign_extend(second_, 21);
  }

  /// The operands that all vector encodings have in common.
  void vector_operands(u32 code, u32 result, std::array<u32, 3> sources, u32 carry) {
    const Opcode& opcode = select(Format::vop3, code);
    if (opcode.is(Opcode::multiplies_literal)) sources = {sources[0], literal_code, sources[1]};
    if (opcode.is(Opcode::adds_literal)) sources[2] = literal_code;
    if (opcode.is(Opcode::accumulates)) sources[2] = first_vector_code + result;
    for (int i = 0; i < (opcode.is(Opcode::compares) ? 2 : 3); ++i)
      out_.sources[i] = source(sources[i], opcode.sources[i]);
    out_.sources[2].is_implied = opcode.is(Opcode::accumulates);
    if (opcode.is(Opcode::compares)) out_.sources[2] = implied(immediate(code));
    if (opcode.is(Opcode::reads_vcc)) out_.sources[3] = implied(source(vcc, Type::mask));
    if (opcode.is(Opcode::carries)) out_.carry = scalar_result(carry, Type::mask);
    if (opcode.result == Type::mask && bit(code, 7)) {
      out_.result = implied(scalar_result(exec, Type::mask));
    } else if (opcode.result == Type::mask || opcode.is(Opcode::writes_scalar)) {
      out_.result = scalar_result(result, opcode.result);
    } else {
      out_.result = vector(result, opcode.result);
    }
  }

  void short_vector() {
    constexpr u32 vopc = 0x3e, vop1 = 0x3f;
    const u32 code = field(first_, 30, 25);
    vector_operands(code == vopc   ? field(first_, 24, 17)
                    : code == vop1 ? first_vop1 + field(first_, 16, 9)
                                   : first_vop2 + code,
                    code == vopc ? vcc : field(first_, 24, 17),
                    {field(first_, 8, 0), first_vector_code + field(first_, 16, 9), vcc}, vcc);
    // Here the top bit of a 16-bit register's number picks its upper half.
    for (Operand* operand : {&out_.result, &out_.sources[0], &out_.sources[1], &out_.sources[2]}) {
      if (operand->kind != Operand::vector || !is_narrow(operand->type)) continue;
      operand->high = bit(operand->index, 7);
      operand->index &= 0x7f;
    }
  }

  void long_vector() {
    vector_operands(field(first_, 25, 16), field(first_, 7, 0),
                    {field(second_, 8, 0), field(second_, 17, 9), field(second_, 26, 18)},
                    field(first_, 14, 8));
    const Opcode& opcode = *out_.opcode;
    const u32 absolute = opcode.is(Opcode::carries) ? 0 : field(first_, 10, 8);
    out_.select_low = opcode.is(Opcode::carries) ? 0 : field(first_, 14, 11);
    for (int i = 0; i < 4; ++i) {
      Operand& operand = i < 3 ? out_.sources[i] : out_.result;
      operand.high = bit(out_.select_low, i);
      if (operand.high && !is_narrow(operand.type)) throw Unknown{};
      operand.absolute = bit(absolute, i);
      operand.negate = bit(field(second_, 31, 29), i);
    }
    out_.output_scale = field(second_, 28, 27);
    if (is_float(opcode.result)) {
      out_.clamp = bit(first_, 15);
    } else if (bit(first_, 15) || out_.output_scale != 0) {
      if (opcode.saturating == nullptr || out_.output_scale != 0) throw Unknown{};
      out_.run = opcode.saturating;
    }
  }

  void packed() {
    if (field(first_, 25, 23) != 0) throw Unknown{};
    const Opcode& opcode = select(Format::vop3p, field(first_, 22, 16));
    out_.result = vector(field(first_, 7, 0), opcode.result);
    out_.select_low = field(first_, 13, 11);
    out_.select_high = field(second_, 28, 27) | field(first_, 14, 14) << 2;
    out_.negate_low = field(second_, 31, 29);
    out_.negate_high = field(first_, 10, 8);
    out_.result.high = opcode.name == "v_fma_mixhi_f16";
    out_.clamp = bit(first_, 15);
    if (out_.clamp && !is_float(opcode.result)) throw Unknown{};
    for (int i = 0; i < 3; ++i) {
      // A mixed operation's source is f16 or f32 by a bit of its own.
      const bool is_half = opcode.sources[i] == Type::f32 && bit(out_.select_high, i);
      out_.sources[i] =
          source(field(second_, 9 * i + 8, 9 * i), is_half ? Type::f16 : opcode.sources[i]);
      if (opcode.sources[i] != Type::f32) continue;
      out_.sources[i].high = is_half && bit(out_.select_low, i);
      out_.sources[i].negate = bit(out_.negate_low, i);
      out_.sources[i].absolute = bit(out_.negate_high, i);
    }
  }

  void dual() {
    // The VOP2 opcode of each, or for the move that of VOP1, less that of the first VOP2.
    constexpr std::array<u32, 19> codes{43, 45, 44, 8, 3, 4, 5,  7,  129, 1,
                                        16, 15, 0,  0, 0, 0, 37, 24, 27};
    const u32 x_result = field(second_, 31, 24);
    const u32 y_result = field(second_, 23, 17) << 1 | (~x_result & 1);
    if (!wave32_ || field(first_, 21, 17) >= codes.size()) throw Unknown{};
    auto pair = std::make_unique<std::array<Instruction, 2>>();
    for (const int i : {0, 1}) {
      Decoder part((*pair)[i], words_, wave32_);
      part.size_ = 2;
      part.vector_operands(
          first_vop2 + codes[i == 0 ? field(first_, 25, 22) : field(first_, 21, 17)],
          i == 0 ? x_result : y_result,
          {field(words_[i], 8, 0), first_vector_code + field(words_[i], 16, 9), vcc}, vcc);
      Operand& third = (*pair)[i].sources[2];
      third.is_implied = third.is_implied || third.type == Type::mask;
      out_.length = std::max(out_.length, (*pair)[i].length);
    }
    out_.pair = std::move(pair);
    out_.run = run_pair;
  }

  void data_share() {
    if (bit(first_, 17)) throw Unknown{};  // the global data share
    const Opcode& opcode = select(Format::ds, field(first_, 25, 18));
    out_.result = vector(field(second_, 31, 24), opcode.result);
    for (int i = 0; i < 3; ++i)
      out_.sources[i] = vector(field(second_, 8 * i + 7, 8 * i), opcode.sources[i]);
    out_.offset = static_cast<i32>(field(first_, opcode.is(Opcode::two_addresses) ? 7 : 15, 0));
    out_.second_offset = static_cast<i32>(field(first_, 15, 8));
  }

  void flat() {
    const Opcode& opcode = select(Format::flat, field(first_, 24, 18));
    if (field(first_, 17, 16) == 3) throw Unknown{};
    out_.segment = static_cast<Segment>(field(first_, 17, 16));
    const u32 base = field(second_, 22, 16);
    const bool is_scratch = out_.segment == Segment::scratch;
    const bool has_base = base != null_register && out_.segment != Segment::flat;
    // An atomic operation returns the old value only with GLC.
    if (!opcode.is(Opcode::atomic) || bit(first_, 14))
      out_.result = vector(field(second_, 31, 24), opcode.result);
    if (!is_scratch || bit(second_, 23))
      out_.sources[0] =
          vector(field(second_, 7, 0), is_scratch || has_base ? Type::b32 : Type::b64);
    out_.sources[1] = vector(field(second_, 15, 8), opcode.sources[1]);
    if (has_base) out_.sources[2] = source(base, is_scratch ? Type::b32 : Type::b64);
    out_.offset = sign_extend(first_, 13);
  }

  Instruction& out_;
  const std::array<u32, 3>& words_;
  u32 first_, second_;
  bool wave32_;
  int size_ = 1;  ///< without a literal
};

}  // namespace

Opcode& Opcodes::add(Format format, int code, Opcode opcode) {
  auto& table = tables_[static_cast<int>(format)];
  table.resize(std::max<std::size_t>(table.size(), code + 1));
  if (table[code]) reject("{} and {} have one opcode", table[code]->name, opcode.name);
  return *(table[code] = std::make_unique<Opcode>(std::move(opcode)));
}

Opcode* Opcodes::find(Format format, u32 code) const {
  const auto& table = tables_[static_cast<int>(format)];
  return code < table.size() ? table[code].get() : nullptr;
}

Instruction decode(const std::array<u32, 3>& words, u64 address, bool wave32) {
  Instruction instruction;
  try {
    Decoder(instruction, words, wave32).decode();
  } catch (const Unknown&) {
    instruction = {.run = run_unknown, .length = 2};
  }
  instruction.address = address;
  std::copy_n(words.begin(), instruction.length, instruction.words.begin());
  return instruction;
}

}  // namespace simulator::amd
