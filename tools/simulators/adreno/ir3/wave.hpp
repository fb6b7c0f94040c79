#pragma once

#include <bit>

#include "adreno/ir3/shader.hpp"

namespace simulator::adreno::ir3 {

template <class Action>
void for_lanes(Mask mask, const Action& action) {
  for (; mask != 0; mask &= mask - 1) action(static_cast<u32>(std::countr_zero(mask)));
}

/// A group's shared memory. It rejects a byte that two waves use between the same two barriers,
/// unless both only read it.
class SharedMemory {
 public:
  void start_group(u32 bytes);
  void pass_barrier() { ++epoch_; }
  std::byte* access(u32 address, u32 bytes, u32 wave, bool writes);

 private:
  struct Use {
    u64 epoch = 0;
    u16 readers = 0, writers = 0;  ///< a bit for each wave
  };

  std::vector<std::byte> bytes_;
  std::vector<Use> uses_;
  u64 epoch_ = 0;
};

/// The registers of a wave. Two half registers overlay each full one.
class Registers {
 public:
  /// Some results arrive late, and must not be touched before an instruction that waits for them.
  enum Delay : u8 { none, memory, unit };

  /// Fills the first `count`, and the shared ones, with NaN.
  void reset(u32 count);
  /// A half register comes widened with zeros, in `room`.
  const Lanes& read(u32 number, bool half, Mask active, Lanes& room) const;
  void write(u32 number, bool half, Mask active, const Lanes& values, Delay delay = none);
  void await(Delay delay);

 private:
  static constexpr u32 total = 256;

  void check_arrived(u32 first_half, u32 halves, Mask active) const;

  alignas(64) std::array<Lanes, total> rows_;
  std::array<Mask, 2 * total> late_lanes_{};
  std::array<std::vector<u32>, 3> late_halves_;  ///< by delay
};

/// Up to 64 threads that run in step. Where they part, those with the lowest address go first.
class Wave {
 public:
  void start(Shader& shader, SharedMemory& shared, const std::array<u32, 3>& group, u32 number);
  /// Runs to the end, or past the next barrier. Returns whether it has ended.
  bool run();

 private:
  struct Parked {
    i64 address;
    Mask threads;
  };

  // wave.cpp
  void park(i64 address, Mask threads);
  void branch(const Instruction& in, Mask taken);
  void flow(const Instruction& in);
  Mask truth_of(const Operand& predicate);

  // arithmetic.cpp
  const Lanes& fetch(const Operand& operand, u32 step, bool is_real, Lanes& room);
  const Lanes& operand(const Operand& operand, u32 step, Domain domain, Lanes& room);
  void move(const Instruction& in);
  void compute(const Instruction& in);

  // memory.cpp
  void transfer(const Instruction& in);
  void sample(const Instruction& in);
  void store_pixels(const Instruction& in);
  void store_constants(const Instruction& in);
  std::byte* locate(const Instruction& in, u64 address, u32 lane, u32 bytes);
  std::array<u64, lanes> pixel_addresses(const Instruction& in, const Image& image);

  [[nodiscard]] Mask active() const { return running_ & enabled_; }

  Shader* shader_ = nullptr;
  SharedMemory* shared_ = nullptr;
  u32 number_ = 0;
  i64 next_ = 0;
  u64 steps_ = 0;
  Mask running_ = 0, enabled_ = 0;  ///< by branches, and by predication
  std::vector<Parked> parked_;      ///< the lowest address last
  std::vector<std::byte> private_;
  Registers registers_;
};

}  // namespace simulator::adreno::ir3
