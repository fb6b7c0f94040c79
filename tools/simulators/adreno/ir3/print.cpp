#include <bit>

#include "adreno/ir3/instruction.hpp"
#include "common/half.hpp"

namespace simulator::adreno::ir3 {
namespace {

const char* name_of(Type type) {
  static constexpr std::array names{"f16", "f32", "u16", "u32", "s16", "s32", "u8", "u8_32"};
  return names[static_cast<int>(type)];
}

std::string text_of(const Operand& operand) {
  static constexpr std::array table{"0.0",     "0.5",        "1.0",      "2.0",
                                    "e",       "pi",         "1/pi",     "1/log2(e)",
                                    "log2(e)", "1/log2(10)", "log2(10)", "4.0"};
  static constexpr std::array signs{"", "(neg)", "(abs)", "(absneg)"};
  const std::string start =
      fmt::format("{}{}{}", signs[(operand.negated ? 1 : 0) + (operand.absolute ? 2 : 0)],
                  operand.advances ? "(r)" : "", operand.half ? "h" : "");
  const u32 vector = operand.value / 4;
  const char component = "xyzw"[operand.value % 4];
  switch (operand.kind) {
    case Operand::table: return fmt::format("{}({})", start, table[operand.value]);
    case Operand::immediate: return fmt::format("{}({})", start, static_cast<i32>(operand.value));
    case Operand::constant: return fmt::format("{}c{}.{}", start, vector, component);
    default:
      if (operand.value >= first_predicate) return fmt::format("{}p0.{}", start, component);
      return fmt::format("{}r{}.{}", start, vector, component);
  }
}

std::string flow(const Instruction& in) {
  std::string text = in.name;
  for (const Operand& source : in.sources) {
    if (source.kind != Operand::none)
      text += fmt::format(" {}p0.{},", source.negated ? "!" : "", "xyzw"[source.value % 4]);
  }
  const bool jumps = in.action >= Action::jump && in.action <= Action::enter_preamble;
  return jumps ? fmt::format("{} #{}", text, in.offset) : text;
}

std::string moved(const Instruction& in) {
  const Operand& source = in.sources[0];
  if (source.kind != Operand::immediate) return text_of(source);
  switch (in.source_type) {
    case Type::f16: return fmt::format("h({:f})", from_half(source.value));
    case Type::f32: return fmt::format("({:f})", std::bit_cast<float>(source.value));
    case Type::s16: return std::to_string(static_cast<i16>(source.value));
    case Type::s32: return std::to_string(static_cast<i32>(source.value));
    default: return std::to_string(source.value);
  }
}

std::string move(const Instruction& in) {
  const std::string_view name = in.name;
  if (in.results[0].value == constant_base)
    return fmt::format("mova1 a1.x, {}{}", bit(in.word, 43) ? "(r)" : "", moved(in));
  std::string text = fmt::format("{}.{}{} {}", name, name_of(in.source_type), name_of(in.type),
                                 in.rounding == Rounding::even ? "(even)" : "");
  for (u32 i = 0; i < (name == "gat" ? 1 : in.count); ++i) text += text_of(in.results[i]) + ", ";
  text += moved(in);
  for (u32 i = 1; i < (name == "sct" ? 1 : in.count); ++i) text += ", " + text_of(in.sources[i]);
  return text;
}

std::string compute(const Instruction& in) {
  static constexpr std::array conditions{".lt", ".le", ".gt", ".ge", ".eq", ".ne"};
  std::string text =
      fmt::format("{}{} {}{}", in.name, in.operation->compares ? conditions[in.condition] : "",
                  in.halves_sum ? "(ei)" : "", text_of(in.results[0]));
  for (int i = 0; i < in.operation->operands; ++i) {
    Operand source = in.sources[i];
    // Mesa does not mark these as half.
    if (in.category == 3 && source.kind == Operand::immediate) source.half = false;
    text += ", " + text_of(source);
  }
  return text;
}

std::string signed_text(i32 value) { return value == 0 ? "" : fmt::format("{:+}", value); }

std::string place(const Instruction& in) {
  return fmt::format("{}[{}{}]", in.name[2], text_of(in.sources[0]), signed_text(in.offset));
}

std::string memory(const Instruction& in) {
  const std::string name = fmt::format("{}.{}", in.name, name_of(in.type));
  Operand value = in.results[0].kind != Operand::none ? in.results[0] : in.sources[1];
  switch (in.action) {
    case Action::store_image:
      return fmt::format("{}.4.imm {}, {}, {}", name, text_of(value), text_of(in.sources[0]),
                         in.image);
    case Action::store_constant:
      return fmt::format("{} c[{}], {}, {}", name,
                         in.sources[0].kind == Operand::none ? std::to_string(in.offset / 4)
                                                             : "a1.x" + signed_text(in.offset / 4),
                         text_of(value), in.count);
    case Action::load_shared:
    case Action::store_shared:
    case Action::store_private: value.half = false; break;  // as above
    default: break;
  }
  if (in.results[0].kind != Operand::none)
    return fmt::format("{} {}, {}, {}", name, text_of(value), place(in), in.count);
  return fmt::format("{} {}, {}, {}", name, place(in), text_of(value), in.count);
}

std::string body(const Instruction& in) {
  std::string text;
  switch (in.category) {
    case 0: return flow(in);
    case 1: return move(in);
    case 5:  // Mesa's suffix names a bit whose meaning is not known; 2D fetches have it too
      for (int i = 0; i < 4; ++i) text.append(bit(in.components, i) ? 1 : 0, "xyzw"[i]);
      return fmt::format("isam.1d ({})({}){}, {}, s#{}, t#{}", name_of(in.type), text,
                         text_of(in.results[0]), text_of(in.sources[0]), in.sampler, in.image);
    case 6: return memory(in);
    case 7:
      for (int i = 3; i >= 0; --i) text += bit(in.components, i) ? std::string{'.', "wrlg"[i]} : "";
      return in.name + text;
    default: return compute(in);
  }
}

}  // namespace

std::string to_string(const Instruction& in) {
  return fmt::format("{}{}{}{}{}{}{}", in.waits_for_memory ? "(sy)" : "",
                     in.waits_for_units ? "(ss)" : "", in.joins ? "(jp)" : "",
                     in.saturates ? "(sat)" : "",
                     in.repeats > 0 ? fmt::format("(rpt{})", in.repeats) : "",
                     in.nops > 0 ? fmt::format("(nop{}) ", in.nops) : "", body(in));
}

}  // namespace simulator::adreno::ir3
