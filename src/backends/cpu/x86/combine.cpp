#include <algorithm>

#include "backends/cpu/x86/stages.hpp"
#include "support/integer.hpp"

namespace frit::x86 {
namespace {

class Combiner {
 public:
  explicit Combiner(MachineFunction& function)
      : function_(function),
        instructions_(function.instructions),
        reads_(function.registers.size()),
        written_at_(function.registers.size(), -1),
        touched_at_(function.registers.size(), -1),
        is_dropped_(instructions_.size()) {}

  void run() {
    for (const Instruction& instruction : instructions_) count_reads(instruction, 1);
    drop_dead_code();
    for (int at = 0; at < count(instructions_); ++at) {
      if (is_dropped_[at]) continue;
      Instruction& instruction = instructions_[at];
      const Form form = form_of(instruction.code);
      if (!write_variable_directly(at)) {
        merge_load(instruction);
        if (instruction.result != none) written_at_[instruction.result] = at;
      }
      for (const Register reg : instruction.operands) touch(reg, at);
      touch(instruction.result, at);
      if (form == Form::marker) block_start_ = at;
      if (form == Form::marker || (form == Form::store && instruction.code != Code::prefetch))
        last_store_ = at;
    }
    int kept = 0;
    for (int at = 0; at < count(instructions_); ++at) {
      if (!is_dropped_[at]) instructions_[kept++] = instructions_[at];
    }
    instructions_.resize(kept);
  }

 private:
  void touch(Register reg, int at) {
    if (reg != none) touched_at_[reg] = at;
  }

  /// A variable that only advances itself is not read.
  void count_reads(const Instruction& instruction, int change) {
    for (const Register reg : instruction.operands) {
      if (reg != none && reg != instruction.result) reads_[reg] += change;
    }
  }

  void drop_dead_code() {
    for (int at = count(instructions_) - 1; at >= 0; --at) {
      const Instruction& instruction = instructions_[at];
      is_dropped_[at] = instruction.code == Code::compare
                            ? is_dropped_[at + 1]
                            : instruction.result != none && reads_[instruction.result] == 0;
      if (is_dropped_[at]) count_reads(instruction, -1);
    }
  }

  /// The position after `earliest` of the instruction that computes `reg` for one reader, or -1.
  [[nodiscard]] int sole_source(Register reg, int earliest) const {
    return reg != none && reads_[reg] == 1 && !function_.registers[reg].is_variable &&
                   written_at_[reg] > earliest
               ? written_at_[reg]
               : -1;
  }

  /// Where a value is computed only to be assigned, computes it in the variable.
  bool write_variable_directly(int at) {
    const Instruction& copy = instructions_[at];
    if (copy.code != Code::move || !function_.registers[copy.result].is_variable) return false;
    const int source = sole_source(copy.operands[first], block_start_);
    if (source < 0 || touched_at_[copy.result] > source ||
        instructions_[source].code == Code::parameter ||
        function_.registers[copy.operands[first]].bytes != copy.bytes)
      return false;
    instructions_[source].result = copy.result;
    return is_dropped_[at] = true;
  }

  void merge_load(Instruction& instruction) {
    const Code code = instruction.code;
    const bool takes_broadcast = function_.has_avx512 && form_of(code) == Form::fused &&
                                 instruction.span == instruction.bytes;
    const auto is_mergeable = [&](Register reg) {
      const int at = sole_source(reg, last_store_);
      if (at < 0) return false;
      const Instruction& load = instructions_[at];
      if (load.result != reg || load.area == Area::none || load.condition != Condition::always)
        return false;
      const bool extends = load.code == Code::sign_extend || load.code == Code::zero_extend;
      if (load.code == Code::move || (extends && code == Code::to_vector))
        return load.span == instruction.span;
      // The packed variants for f32 and f64 alternate.
      const bool is_f64 = (static_cast<int>(code) - static_cast<int>(Code::fmaddps)) % 2 == 1;
      return takes_broadcast && load.code == (is_f64 ? Code::vbroadcastsd : Code::vbroadcastss);
    };
    // An integer that is loaded only to become a lane is loaded there.
    const bool fills_lane = code == Code::to_vector && is_mergeable(instruction.operands[first]);
    if (fills_lane) instruction.code = Code::move;
    const Slot slot = fills_lane ? first : choose_memory_slot(instruction, is_mergeable);
    if (slot == no_slot) return;
    const int at = written_at_[instruction.operands[slot]];
    const Instruction& load = instructions_[at];
    instruction.operands[slot] = none;
    instruction.memory = slot;
    instruction.area = load.area;
    instruction.scale = load.scale;
    instruction.broadcasts = load.code == Code::vbroadcastss || load.code == Code::vbroadcastsd;
    instruction.operands[base] = load.operands[base];
    instruction.operands[index] = load.operands[index];
    instruction.displacement = load.displacement;
    is_dropped_[at] = true;
  }

  MachineFunction& function_;
  Instructions& instructions_;
  std::vector<int> reads_, written_at_, touched_at_;  ///< by register
  std::vector<bool> is_dropped_;
  int block_start_ = -1;
  int last_store_ = -1;  ///< no load may move past it
};

}  // namespace

void combine_instructions(MachineFunction& function) { Combiner(function).run(); }

}  // namespace frit::x86
