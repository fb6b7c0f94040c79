#pragma once

#include "amd/rdna3/instruction.hpp"
#include "amd/rdna3/shader.hpp"

namespace simulator::amd {

/// Vector instructions work on this many lanes at once, and twice for a wave of 64.
constexpr int lanes = 32;
template <class Element>
using Lanes = std::array<Element, lanes>;

class Program;

/// A group's shared memory. Waves run in turn from barrier to barrier, so it looks for the accesses
/// whose result would depend on the order.
class SharedMemory {
 public:
  void reset(u32 bytes);
  void pass_barrier() { phase_ += most_waves + 1; }

  std::byte* access(u32 address, u32 bytes, int wave, bool writes) {
    if (u64{address} + bytes > data_.size())
      reject("shared memory has {} bytes, and {} are used at {}", data_.size(), bytes, address);
    const u32 self = phase_ + wave;
    for (u32 place = address; place < address + bytes; place += 4) {
      Use& use = uses_[place];
      const u32 other = writes && use.read >= phase_ && use.read != self ? use.read : use.written;
      if (other >= phase_ && other != self) reject_race(place);
      if (writes)
        use.written = self;
      else
        use.read = use.read >= phase_ && use.read != self ? phase_ + most_waves : self;
    }
    return data_.data() + address;
  }
  /// For atomic operations, which may come in any order.
  std::byte* access_atomically(u32 address, u32 bytes);

 private:
  static constexpr u32 most_waves = 32;  // also stands for several
  struct Use {
    u32 written, read;  ///< a phase plus a wave
  };
  [[noreturn]] static void reject_race(u32 address);

  std::vector<std::byte> data_;
  std::vector<Use> uses_;
  u32 phase_ = 0;
};

struct Wave {
  enum State : u8 { running, at_barrier, ended };

  [[nodiscard]] Lanes<u32>& vector(int index) { return vectors[half * vector_count + index]; }
  [[nodiscard]] u32 active() const { return scalars[exec + half]; }
  [[nodiscard]] u64 mask(int index) const {
    return is_wide ? join(scalars[index], scalars[index + 1]) : scalars[index];
  }

  [[nodiscard]] u64 read_scalar(const Operand& operand) const {
    if (operand.kind == Operand::constant) return operand.value;
    if (operand.kind == Operand::condition) return scc ? 1 : 0;
    return join(scalars[operand.index], operand.words > 1 ? scalars[operand.index + 1] : 0);
  }
  void write_scalar(const Operand& operand, u64 value) {
    scalars[operand.index] = static_cast<u32>(value);
    if (operand.words > 1) scalars[operand.index + 1] = static_cast<u32>(value >> 32);
  }

  /// With modifiers applied. A mask gives 0 or 1. The result is `space`, or the register itself.
  const Lanes<u32>& read(const Operand& operand, Lanes<u32>& space);
  const Lanes<u64>& read(const Operand& operand, Lanes<u64>& space);
  /// To the active lanes of the instruction's result, with modifiers applied.
  void write(const Instruction& instruction, Lanes<u32>& values);
  void write(const Instruction& instruction, Lanes<u64>& values);
  void write_mask(const Operand& operand, const Lanes<u32>& values);
  void write_vector(int index, const Lanes<u32>& values);

  std::array<u32, discarded + 16> scalars;
  bool scc = false;
  bool is_wide = false;  ///< 64 lanes
  bool flushes_f32 = false;
  int half = 0;
  u32 low_mask = 0;  ///< held back until the upper half has read its operands
  std::vector<Lanes<u32>> vectors;
  int vector_count = 0;

  const Instruction* next = nullptr;
  State state = running;
  int number = 0;  ///< in its group
  u64 scratch = 0;
  u32 scratch_bytes = 0;  ///< of each lane
  Port* port = nullptr;
  Program* program = nullptr;
  SharedMemory* shared = nullptr;
  const std::atomic<bool>* is_stopping = nullptr;
};

}  // namespace simulator::amd
