#include "amd/rdna3/wave.hpp"

#include <algorithm>
#include <cmath>

#include "common/half.hpp"

namespace simulator::amd {
namespace {

void flush_subnormals(Lanes<u32>& values) {
  for (u32& value : values) value = (value & 0x7f800000) == 0 ? value & 0x80000000 : value;
}

template <class Bits>
void apply_sign(const Operand& operand, Lanes<Bits>& values, Bits sign) {
  if (!operand.absolute && !operand.negate) return;
  const Bits kept = operand.absolute ? ~sign : ~Bits{0}, flipped = operand.negate ? sign : 0;
  for (Bits& value : values) value = (value & kept) ^ flipped;
}

double finish(const Instruction& instruction, double value) {
  value *= std::array{1.0, 2.0, 4.0, 0.5}[instruction.output_scale];
  return !instruction.clamp ? value : value > 0 ? std::min(value, 1.0) : 0;
}

}  // namespace

void SharedMemory::reset(u32 bytes) {
  constexpr u32 last_phase = 1U << 31;
  data_.assign(bytes, std::byte{0xff});
  if (phase_ > last_phase) {
    uses_.clear();
    phase_ = 0;
  }
  if (uses_.size() < bytes) uses_.resize(bytes);
  pass_barrier();
}

std::byte* SharedMemory::access_atomically(u32 address, u32 bytes) {
  if (u64{address} + bytes > data_.size()) reject("an atomic operation is outside shared memory");
  return data_.data() + address;
}

void SharedMemory::reject_race(u32 address) {
  reject("missing barrier: two waves race for byte {} of shared memory", address);
}

const Lanes<u32>& Wave::read(const Operand& operand, Lanes<u32>& space) {
  const bool flushes = flushes_f32 && operand.type == Type::f32;
  if (operand.kind == Operand::vector) {
    if (!(operand.high || operand.negate || operand.absolute || flushes))
      return vector(operand.index);
    space = vector(operand.index);
  } else if (operand.type == Type::mask) {
    const auto bits = static_cast<u32>(read_scalar(operand) >> lanes * half);
    for (u32 lane = 0; lane < lanes; ++lane) space[lane] = bits >> lane & 1;
    return space;
  } else {
    space.fill(static_cast<u32>(read_scalar(operand)));
  }
  if (operand.high) {
    for (u32& value : space) value >>= 16;
  }
  apply_sign(operand, space, is_narrow(operand.type) ? 0x8000U : 0x80000000U);
  if (flushes) flush_subnormals(space);
  return space;
}

const Lanes<u64>& Wave::read(const Operand& operand, Lanes<u64>& space) {
  if (operand.kind == Operand::vector) {
    const Lanes<u32> low = vector(operand.index), high = vector(operand.index + 1);
    for (int lane = 0; lane < lanes; ++lane) space[lane] = join(low[lane], high[lane]);
  } else {
    space.fill(read_scalar(operand));
  }
  apply_sign(operand, space, u64{1} << 63);
  return space;
}

void Wave::write_vector(int index, const Lanes<u32>& values) {
  const u32 bits = active();
  if (bits == ~0U) {
    vector(index) = values;
    return;
  }
  Lanes<u32> merged = vector(index);
  for (u32 lane = 0; lane < lanes; ++lane) {
    const u32 taken = 0 - (bits >> lane & 1);
    merged[lane] = (values[lane] & taken) | (merged[lane] & ~taken);
  }
  vector(index) = merged;
}

void Wave::write_mask(const Operand& operand, const Lanes<u32>& values) {
  u32 bits = 0;
  for (u32 lane = 0; lane < lanes; ++lane) bits |= values[lane] << lane;
  bits &= active();
  if (is_wide && half == 0) {
    low_mask = bits;
  } else {
    write_scalar(operand, is_wide ? join(low_mask, bits) : bits);
  }
}

void Wave::write(const Instruction& instruction, Lanes<u32>& values) {
  const Operand& result = instruction.result;
  if (result.type == Type::mask) return write_mask(result, values);
  if (instruction.clamp || instruction.output_scale != 0) {
    for (u32& value : values) {
      value = result.type == Type::f16 ? to_half(finish(instruction, from_half(value)))
                                       : std::bit_cast<u32>(static_cast<float>(
                                             finish(instruction, std::bit_cast<float>(value))));
    }
  }
  if (flushes_f32 && result.type == Type::f32) flush_subnormals(values);
  if (is_narrow(result.type)) {
    const Lanes<u32> old = vector(result.index);
    const u32 shift = result.high ? 16 : 0;
    for (int lane = 0; lane < lanes; ++lane)
      values[lane] = (values[lane] & 0xffff) << shift | (old[lane] & 0xffff0000 >> shift);
  }
  write_vector(result.index, values);
}

void Wave::write(const Instruction& instruction, Lanes<u64>& values) {
  if (instruction.clamp || instruction.output_scale != 0) {
    for (u64& value : values)
      value = std::bit_cast<u64>(finish(instruction, std::bit_cast<double>(value)));
  }
  Lanes<u32> low, high;
  for (int lane = 0; lane < lanes; ++lane) {
    low[lane] = static_cast<u32>(values[lane]);
    high[lane] = static_cast<u32>(values[lane] >> 32);
  }
  write_vector(instruction.result.index, low);
  write_vector(instruction.result.index + 1, high);
}

}  // namespace simulator::amd
