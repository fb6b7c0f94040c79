#pragma once

#include "backends/cpu/x86/machine.hpp"
#include "ir/loop.hpp"

/// The stages of the emitter, in order.
namespace frit::x86 {

/// Chooses instructions for a legalised function, and unrolls its loops.
MachineFunction select_instructions(const ir::Function& function, int vector_bytes, bool fast_math);

/// Removes what is not needed, and merges loads and copies into their neighbours.
void combine_instructions(MachineFunction& function);

/// Replaces the virtual registers by real ones and by places in the stack frame.
void allocate_registers(MachineFunction& function);

struct Encoded {
  std::string bytes;  ///< the constants, and then the code, which may move with them
  std::size_t entry = 0;
};
/// The bytes must be placed at a multiple of 64.
Encoded encode(const MachineFunction& function);

}  // namespace frit::x86
