#include "backends/cpu/x86/liveness.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "support/integer.hpp"

namespace frit::x86 {
namespace {

template <class Visitor>
void for_registers(const Instruction& instruction, const Visitor& visit) {
  for (const Register reg : instruction.operands) {
    if (reg != none) visit(reg);
  }
  if (instruction.result != none) visit(instruction.result);
}

}  // namespace

Liveness::Liveness(const MachineFunction& function)
    : function_(function),
      starts_(function.registers.size(), -1),
      ends_(function.registers.size(), -1),
      first_uses_(function.registers.size() + 1),
      loop_ends_(function.instructions.size()) {
  const Instructions& instructions = function.instructions;
  std::vector<int> loops;
  for (int at = 0; at < count(instructions); ++at) {
    const Instruction& instruction = instructions[at];
    for_registers(instruction, [&](Register reg) { ++first_uses_[reg + 1]; });
    if (instruction.result != none && starts_[instruction.result] < 0)
      starts_[instruction.result] = at;
    if (instruction.code == Code::begin_loop) loops.push_back(at);
    if (instruction.code != Code::end_loop) continue;
    loop_ends_[loops.back()] = at;
    loops.pop_back();
  }
  std::partial_sum(first_uses_.begin(), first_uses_.end(), first_uses_.begin());
  uses_.resize(first_uses_.back());
  std::vector<int> next = first_uses_;
  for (int at = 0; at < count(instructions); ++at) {
    const Instruction& instruction = instructions[at];
    for_registers(instruction, [&](Register reg) {
      uses_[next[reg]++] = at;
      const auto repeating = std::ranges::upper_bound(loops, starts_[reg]);
      ends_[reg] = std::max(ends_[reg], repeating == loops.end() ? at : loop_ends_[*repeating]);
    });
    if (instruction.code == Code::begin_loop) loops.push_back(at);
    if (instruction.code == Code::end_loop) loops.pop_back();
  }
}

std::array<Liveness::Demand, 3> Liveness::demands(int begin) const {
  constexpr double trips = 8;  // of an inner loop
  std::array<Demand, 3> all;
  std::array<int, 3> live{};
  std::vector<std::array<int, 3>> ending(loop_end(begin) - begin + 1);
  std::unordered_map<Register, double> costs;  // of leaving each in memory
  const auto bank_of = [&](Register reg) {
    return static_cast<int>(function_.registers[reg].bank);
  };
  double frequency = 1;
  for (int at = begin + 1; at < loop_end(begin); ++at) {
    const Instruction& instruction = function_.instructions[at];
    switch (instruction.code) {
      case Code::begin_loop: frequency *= trips; break;
      case Code::end_loop: frequency /= trips; break;
      case Code::begin_if: frequency /= 2; break;
      case Code::end_if: frequency *= 2; break;
      default: break;
    }
    const Slot slot = memory_slot(instruction);
    for_registers(instruction, [&](Register reg) {
      if (start(reg) > begin) return;
      double& cost = costs[reg];
      if (cost == 0) all[bank_of(reg)].outside.push_back(reg);
      const bool merges =
          slot != no_slot && (commutes(instruction) || instruction.operands[slot] == reg);
      cost += frequency * (reg == instruction.result ? 4 : merges ? 1 : 2);
    });
    for (int bank = 0; bank < count(live); ++bank) live[bank] -= ending[at - begin][bank];
    const Register result = instruction.result;
    if (result == none || start(result) != at) continue;
    const int bank = bank_of(result);
    // A division also takes rax and rdx.
    const int extra = form_of(instruction.code) == Form::division ? 3 : 0;
    all[bank].temporaries = std::max(all[bank].temporaries, ++live[bank] + extra);
    ++ending[std::max(end(result), at + 1) - begin][bank];
  }
  for (Demand& demand : all) {
    std::ranges::stable_sort(demand.outside, std::greater(),
                             [&](Register reg) { return costs[reg]; });
  }
  return all;
}

}  // namespace frit::x86
