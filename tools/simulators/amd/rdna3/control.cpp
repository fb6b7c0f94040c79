// Branches, barriers and waits.
#include "amd/rdna3/program.hpp"
#include "amd/rdna3/wave.hpp"

namespace simulator::amd {
namespace {

void do_nothing(Wave& /*wave*/, const Instruction& /*instruction*/) {}

void go_to(Wave& wave, const Instruction* target) {
  if (wave.is_stopping->load(std::memory_order_relaxed)) throw Stopped{};
  wave.next = target;
}

template <class Condition>
void add_branch(Opcodes& opcodes, int code, const char* name, Condition /*condition*/) {
  const auto run = [](Wave& wave, const Instruction& instruction) {
    if (Condition{}(wave)) go_to(wave, instruction.target);
  };
  opcodes.add(Format::sopp, code, {.name = name, .run = run, .traits = Opcode::branches});
}

void get_pc(Wave& wave, const Instruction& instruction) {
  wave.write_scalar(instruction.result, instruction.address + sizeof(u32));
}

void set_pc(Wave& wave, const Instruction& instruction) {
  const u64 address = wave.read_scalar(instruction.sources[0]);
  if (instruction.result.kind != Operand::absent) get_pc(wave, instruction);
  go_to(wave, wave.program->at(address));
}

void send_message(Wave& /*wave*/, const Instruction& instruction) {
  constexpr int deallocate_vectors = 3;
  if (instruction.offset != deallocate_vectors) reject("unknown message {}", instruction.offset);
}

}  // namespace

void add_control_opcodes(Opcodes& opcodes) {
  // Every instruction completes at once here, so hints and waits have nothing to do.
  for (const auto& [code, name] : {std::pair(0, "s_nop"),
                                   {3, "s_sleep"},
                                   {4, "s_set_inst_prefetch_distance"},
                                   {5, "s_clause"},
                                   {7, "s_delay_alu"},
                                   {8, "s_waitcnt_depctr"},
                                   {9, "s_waitcnt"},
                                   {53, "s_setprio"}}) {
    opcodes.add(Format::sopp, code, {name, do_nothing});
  }
  opcodes.add(Format::sopk, 24, {"s_waitcnt_vscnt", do_nothing});
  opcodes.add(Format::mubuf, 43, {"buffer_gl0_inv", do_nothing});
  opcodes.add(Format::mubuf, 44, {"buffer_gl1_inv", do_nothing});

  add_branch(opcodes, 32, "s_branch", [](const Wave&) { return true; });
  opcodes.find(Format::sopp, 32)->traits |= Opcode::ends_flow;
  add_branch(opcodes, 33, "s_cbranch_scc0", [](const Wave& wave) { return !wave.scc; });
  add_branch(opcodes, 34, "s_cbranch_scc1", [](const Wave& wave) { return wave.scc; });
  add_branch(opcodes, 35, "s_cbranch_vccz", [](const Wave& wave) { return wave.mask(vcc) == 0; });
  add_branch(opcodes, 36, "s_cbranch_vccnz", [](const Wave& wave) { return wave.mask(vcc) != 0; });
  add_branch(opcodes, 37, "s_cbranch_execz", [](const Wave& wave) { return wave.mask(exec) == 0; });
  add_branch(opcodes, 38, "s_cbranch_execnz",
             [](const Wave& wave) { return wave.mask(exec) != 0; });

  const auto end = [](Wave& wave, const Instruction&) { wave.state = Wave::ended; };
  const auto barrier = [](Wave& wave, const Instruction&) { wave.state = Wave::at_barrier; };
  opcodes.add(Format::sopp, 48, {.name = "s_endpgm", .run = end, .traits = Opcode::ends_flow});
  opcodes.add(Format::sopp, 54, {"s_sendmsg", send_message});
  opcodes.add(Format::sopp, 61, {"s_barrier", barrier});
  opcodes.add(Format::sop1, 71, {"s_getpc_b64", get_pc, Type::b64});
  opcodes.add(Format::sop1, 72,
              {"s_setpc_b64", set_pc, Type::none, {Type::b64}, Opcode::ends_flow});
  opcodes.add(Format::sop1, 73, {"s_swappc_b64", set_pc, Type::b64, {Type::b64}});
}

}  // namespace simulator::amd
