// Prints what the decoder found, and not the bits, so that a comparison checks the decoder.
#include "amd/rdna3/instruction.hpp"

namespace simulator::amd {
namespace {

std::string constant_name(const Operand& operand) {
  constexpr std::array reals{"0.5",  "-0.5", "1.0",  "-1.0",      "2.0",
                             "-2.0", "4.0",  "-4.0", "0.15915494"};
  if (operand.code == 235) return "src_shared_base";
  if (operand.code == 237) return "src_private_base";
  if (operand.code >= 240 && operand.code <= 248) return reals[operand.code - 240];
  if (operand.code != 255) return std::to_string(static_cast<i64>(operand.value));
  if (operand.type == Type::b16 && !operand.high)
    return fmt::format("{:#x}", static_cast<u16>(operand.value));
  return fmt::format("{:#x}",
                     static_cast<u32>(operand.value >> (operand.type == Type::f64 ? 32 : 0)));
}

std::string plain_name(const Operand& operand) {
  if (operand.kind == Operand::absent) return "off";
  if (operand.kind == Operand::condition) return "src_scc";
  if (operand.code == null_register) return "null";
  if (operand.kind == Operand::constant) return constant_name(operand);
  if (operand.kind == Operand::scalar && operand.index >= vcc) {
    if (operand.index == m0) return "m0";
    const char* suffix = operand.words > 1 ? "" : operand.index % 2 == 0 ? "_lo" : "_hi";
    return fmt::format("{}{}", operand.index >= exec ? "exec" : "vcc", suffix);
  }
  const char file = operand.kind == Operand::vector ? 'v' : 's';
  if (operand.words == 1) return fmt::format("{}{}", file, operand.index);
  return fmt::format("{}[{}:{}]", file, operand.index, operand.index + operand.words - 1);
}

std::string name_of(const Operand& operand) {
  const std::string name = operand.absolute ? "|" + plain_name(operand) + "|" : plain_name(operand);
  if (!operand.negate) return name;
  return operand.kind == Operand::constant && !operand.absolute ? "neg(" + name + ")" : "-" + name;
}

std::string modifiers(const Instruction& instruction) {
  const Opcode& opcode = *instruction.opcode;
  std::string text;
  const auto add_number = [&](const char* name, int value) {
    if (value != 0) text += fmt::format(" {}:{}", name, value);
  };
  const int sources = opcode.sources[2] != Type::none ? 3 : opcode.sources[1] != Type::none ? 2 : 1;
  const auto add_bits = [&](const char* name, u32 bits, int count, u32 usual = 0) {
    if (((bits ^ usual) & ((1U << count) - 1)) == 0) return;
    text += fmt::format(" {}:", name);
    for (int i = 0; i < count; ++i) text += fmt::format("{}{:d}", i == 0 ? '[' : ',', bit(bits, i));
    text += ']';
  };
  if (opcode.is(Opcode::two_addresses)) {
    add_number("offset0", instruction.offset);
    add_number("offset1", instruction.second_offset);
  } else if (instruction.format == Format::ds || instruction.format == Format::flat ||
             instruction.format == Format::smem) {
    add_number("offset", instruction.offset);
  } else if (instruction.format == Format::vop3) {
    const u32 selected = instruction.select_low;
    add_bits("op_sel", (selected & 7) | (selected >> 3) << sources, sources + 1);
  } else if (instruction.format == Format::vop3p) {
    const bool is_mixed = opcode.sources[0] == Type::f32;
    add_bits("op_sel", instruction.select_low, sources);
    add_bits("op_sel_hi", instruction.select_high, sources, is_mixed ? 0 : 7);
    add_bits("neg_lo", is_mixed ? 0 : instruction.negate_low, sources);
    add_bits("neg_hi", is_mixed ? 0 : instruction.negate_high, sources);
  }
  if (instruction.clamp || instruction.run == opcode.saturating) text += " clamp";
  return text + std::array{"", " mul:2", " mul:4", " div:2"}[instruction.output_scale];
}

}  // namespace

std::string to_string(const Instruction& instruction) {
  if (instruction.pair) {
    return fmt::format("v_dual{} :: v_dual{}", to_string((*instruction.pair)[0]).substr(1),
                       to_string((*instruction.pair)[1]).substr(1));
  }
  if (instruction.opcode == nullptr) return "unknown";
  const bool is_flat = instruction.format == Format::flat;
  std::string text = instruction.opcode->name;
  if (is_flat)
    text = std::array{"flat_", "scratch_", "global_"}[static_cast<int>(instruction.segment)] + text;
  if (instruction.opcode->is(Opcode::branches))
    return fmt::format("{} {}", text, static_cast<u16>(instruction.offset));
  const char* separator = " ";
  const auto add = [&](const Operand& operand, bool shows_absence = false) {
    if (operand.is_implied || (operand.kind == Operand::absent && !shows_absence)) return;
    text.append(separator).append(name_of(operand));
    separator = ", ";
  };
  add(instruction.result);
  add(instruction.carry);
  add(instruction.sources[0], is_flat);
  add(instruction.sources[1]);
  add(instruction.sources[2], is_flat && instruction.segment != Segment::flat);
  return text + modifiers(instruction);
}

}  // namespace simulator::amd
