#pragma once

#include <unordered_map>

#include "amd/port.hpp"
#include "amd/rdna3/instruction.hpp"

namespace simulator::amd {

/// The instructions that can be reached from a kernel's entry, decoded once.
class Program {
 public:
  Program(Port& port, u64 entry, bool wave32);

  /// Fetches the code through the instruction cache. False if it is no longer what was decoded.
  [[nodiscard]] bool is_current();
  const Instruction* at(u64 address);
  /// Rejects code that names more vector registers than a wave has.
  void limit_vectors(int count);

 private:
  Instruction* decode_at(u64 address);
  void note_vectors(const Instruction& instruction);

  Port& port_;
  bool wave32_;
  std::unordered_map<u64, Instruction> instructions_;
  u64 begin_, end_;
  std::vector<std::byte> bytes_;
  int vectors_ = 1, vector_limit_ = 256;
};

}  // namespace simulator::amd
