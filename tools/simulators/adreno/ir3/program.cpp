#include <algorithm>
#include <bit>
#include <cstring>
#include <fstream>
#include <unordered_map>
#include <unordered_set>

#include "adreno/ir3/instruction.hpp"

namespace simulator::adreno::ir3 {
namespace {

/// Notes the `count` registers from an operand on.
void note(Program& program, const Operand& operand, u32 count) {
  if (operand.kind != Operand::reg || operand.value == constant_base) return;
  const u32 last = operand.value + count - 1;
  const u32 end = operand.value < first_shared      ? first_shared
                  : operand.value < first_predicate ? end_shared
                                                    : first_predicate + 4;
  if (last >= end) reject("an instruction runs past the last register");
  program.has_half_registers |= operand.half;
  if (last < first_shared)
    program.full_registers = std::max(program.full_registers, last / (operand.half ? 2 : 1) + 1);
}

void note(Program& program, const Instruction& in) {
  if (in.category == 5 || in.category == 6) {
    const bool is_pair = in.action == Action::sample || in.action == Action::store_image ||
                         in.action == Action::load_global || in.action == Action::store_global;
    note(program, in.sources[0], is_pair ? 2 : 1);
    note(program, in.sources[1], in.count);
    note(program, in.results[0], in.category == 5 ? std::bit_width(in.components) : in.count);
    return;
  }
  for (const Operand& source : in.sources)
    note(program, source, source.advances ? in.repeats + 1 : 1);
  for (const Operand& result : in.results) note(program, result, in.repeats + 1);
}

void list(const Program& program) {
  static const std::string path = setting("FRIT_SIMULATOR_LISTING");
  static auto& listed = *new std::unordered_set<u64>();
  if (path.empty()) return;
  std::string text;
  for (const Instruction& in : program.instructions) {
    if (listed.insert(in.word).second) text += fmt::format("{:016x}\t{}\n", in.word, to_string(in));
  }
  std::ofstream(path, std::ios::app) << text;
}

}  // namespace

const Program& program_of(std::span<const std::byte> code) {
  static auto& programs = *new std::unordered_map<std::string, Program>();
  const auto [entry, is_new] =
      programs.try_emplace(std::string(reinterpret_cast<const char*>(code.data()), code.size()));
  Program& program = entry->second;
  if (!is_new) return program;
  for (std::size_t offset = 0; offset < code.size(); offset += sizeof(u64)) {
    u64 word = 0;
    std::memcpy(&word, code.data() + offset, sizeof(word));
    note(program, program.instructions.emplace_back(decode(word)));
  }
  list(program);
  return program;
}

}  // namespace simulator::adreno::ir3
