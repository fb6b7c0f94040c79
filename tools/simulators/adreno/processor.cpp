#include "adreno/processor.hpp"

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstring>
#include <span>

#include "adreno/state.hpp"

namespace simulator::adreno {
namespace {

using Words = std::span<const u32>;

struct Known {
  u32 number;
  u32 bits;  ///< that may be set
  /// Whether all dispatches share it, so that it must not change under one.
  bool is_global = false;
};

constexpr u32 all = ~0U, high_address = 0x1ffff;

// clang-format off
constexpr Known known_registers[] = {
    {SP_CS_CNTL_0, 0x801fdffe}, {SP_CS_CNTL_1, 0x7f}, {SP_CS_PROGRAM_COUNTER_OFFSET, 0},
    {SP_CS_BASE, all << 7}, {SP_CS_BASE + 1, high_address}, {SP_CS_PVT_MEM_PARAM, 0xff},
    {SP_CS_PVT_MEM_BASE, all << 5}, {SP_CS_PVT_MEM_BASE + 1, high_address},
    {SP_CS_PVT_MEM_SIZE, 0x8003ffff}, {SP_CS_TSIZE, 0xff}, {SP_CS_CONFIG, 0x1fffff00},
    {SP_CS_INSTR_SIZE, 0xfffffff}, {SP_CS_PVT_MEM_STACK_OFFSET, 0x7ffff},
    {SP_CS_SAMPLER_BASE, all << 4}, {SP_CS_SAMPLER_BASE + 1, high_address},
    {SP_CS_TEXMEMOBJ_BASE, all << 6}, {SP_CS_TEXMEMOBJ_BASE + 1, high_address},
    {SP_CS_UAV_BASE, all << 4}, {SP_CS_UAV_BASE + 1, high_address}, {SP_CS_USIZE, 0x7f},
    {SP_MODE_CNTL, 0x7}, {SP_PS_INSTR_SIZE, 0xfffffff}, {SP_NC_MODE_CNTL_2, 0, true},
    {TPL1_CS_BORDER_COLOR_BASE, all << 7}, {TPL1_CS_BORDER_COLOR_BASE + 1, high_address},
    {TPL1_MODE_CNTL, 0xa3}, {SP_CS_CONST_CONFIG, 0x1ff}, {SP_CS_NDRANGE_0, all},
    {SP_CS_NDRANGE_0 + 1, all}, {SP_CS_NDRANGE_0 + 2, 0}, {SP_CS_NDRANGE_0 + 3, all},
    {SP_CS_NDRANGE_0 + 4, 0}, {SP_CS_NDRANGE_0 + 5, all}, {SP_CS_NDRANGE_0 + 6, 0},
    {SP_CS_CONST_CONFIG_0, all}, {SP_CS_WGE_CNTL, 0x2ff}, {SP_UPDATE_CNTL, 0xfffff},
    {HLSQ_SHARED_CONSTS, 0},
    // Prefetching, workarounds and counters, with the bits that Mesa sets on this chip.
    {0x0e19, 0x4, true}, {0xae00, 0, true}, {0xae03, 0x1430, true}, {0xae0f, 0x3f, true},
    {0xb600, 0x108000, true}, {0xbe04, 0x80000, true},
};
// clang-format on

/// 19.2 MHz, and never the same twice.
u64 read_clock() {
  static u64 last = 0;
  const std::chrono::nanoseconds time = std::chrono::steady_clock::now().time_since_epoch();
  return last = std::max(last + 1, static_cast<u64>(time.count()) / 625 * 12);
}

class Processor {
 public:
  void run(const List& list) {
    if (list.address % 4 != 0) reject("a list of packets at the odd address {:#x}", list.address);
    Words words(reinterpret_cast<const u32*>(bus_.fetch(list.address, 4 * list.words)), list.words);
    while (!words.empty()) {
      const u32 header = words[0];
      const u32 type = field(header, 31, 28);
      if (type != 4 && (type != 7 || field(header, 27, 24) != 0 || bit(header, 14)))
        reject("{:#010x} is no header of a packet", header);
      // Each of the two fields is followed by a bit that makes its parity odd.
      const u32 count = type == 4 ? field(header, 6, 0) : field(header, 13, 0);
      const int count_ones = std::popcount(field(header, type == 4 ? 7 : 15, 0));
      const int code_ones = std::popcount(type == 4 ? field(header, 27, 8) : field(header, 23, 16));
      if (count_ones % 2 == 0 || code_ones % 2 == 0)
        reject("the packet {:#010x} has the wrong parity", header);
      if (count >= words.size())
        reject("the packet {:#010x} runs past the end of its list", header);
      const Words operands = words.subspan(1, count);
      for (u32 i = 0; type == 4 && i < count; ++i) set(field(header, 26, 8) + i, operands[i]);
      if (type == 7) execute(field(header, 22, 16), operands);
      words = words.subspan(1 + count);
    }
  }

  void finish() const { bus_.finish(); }

 private:
  void set(u32 number, u32 value) {
    constexpr int compute_state = 5, compute_uavs = 6;
    const auto* known = std::ranges::find(known_registers, number, &Known::number);
    if (known == std::end(known_registers)) reject("unknown register {:#x}", number);
    if ((value & ~known->bits) != 0)
      reject("unknown bits {:#x} in the register {:#x}", value & ~known->bits, number);
    if (known->is_global && !(has_waited_ && bus_.is_idle()))
      reject("the register {:#x} is set while a dispatch may still run", number);
    state_.registers[number] = value;
    if (number != SP_UPDATE_CNTL) return;
    if (bit(value, compute_state)) state_.code = state_.samplers = state_.textures = std::nullopt;
    if (bit(value, compute_uavs)) state_.uavs = std::nullopt;
    if (bit(value, compute_state) && bit(value, compute_uavs)) state_.has_dropped_old_state = true;
  }

  void execute(u32 opcode, Words operands) {
    const auto expect = [&](std::size_t count) {
      if (operands.size() != count)
        reject("the packet {:#x} has {} operands, and not {}", opcode, operands.size(), count);
    };
    switch (opcode) {
      case 0x10: return;                                    // CP_NOP
      case 0x12: return expect(0), bus_.wait_for_writes();  // CP_WAIT_MEM_WRITES
      case 0x13: return expect(0), bus_.wait_for_front();   // CP_WAIT_FOR_ME
      case 0x26:                                            // CP_WAIT_FOR_IDLE
        expect(0);
        has_waited_ = true;
        state_.private_memory_is_busy = false;
        return bus_.wait_for_idle();
      case 0x33:  // CP_EXEC_CS
        expect(4);
        return dispatch(state_, bus_, {operands[1], operands[2], operands[3]});
      case 0x34:  // CP_LOAD_STATE6_FRAG
        expect(operands.empty() || field(operands[0], 17, 16) != 0
                   ? 3
                   : 3 + 4 * field(operands[0], 31, 22));
        return load_state(operands);
      case 0x3e: return expect(3), write_clock(operands);  // CP_REG_TO_MEM
      case 0x46:                                           // CP_EVENT_WRITE
        expect(!operands.empty() && operands[0] == cache_flush ? 4 : 1);
        return event(operands);
      case 0x65:  // CP_SET_MARKER
        expect(1);
        if (operands[0] != 8) reject("the marker {:#x} is not simulated", operands[0]);
        state_.computes = true;
        return;
      case 0x75: return expect(5), copy(operands);  // CP_MEMCPY
      default: reject("unknown packet {:#x}", opcode);
    }
  }

  void load_state(Words operands) {
    const u32 first = field(operands[0], 13, 0), type = field(operands[0], 15, 14),
              source = field(operands[0], 17, 16), block = field(operands[0], 21, 18),
              units = field(operands[0], 31, 22);
    constexpr u32 texture_block = 5, shader_block = 13, in_packet = 0, in_memory = 2;
    if (block == shader_block && type == 1 && source == in_packet && units > 0) {
      if (4 * (first + units) > constant_words) reject("constants are loaded past their end");
      for (u32 i = 0; i < 4 * units; ++i) {
        state_.constants.words[4 * first + i] = operands[3 + i];
        state_.constants.is_set[4 * first + i] = true;
      }
      return;
    }
    auto* prefetch = block == shader_block && type == 0    ? &state_.code
                     : block == shader_block && type == 3  ? &state_.uavs
                     : block == texture_block && type == 0 ? &state_.samplers
                     : block == texture_block && type == 1 ? &state_.textures
                                                           : nullptr;
    if (prefetch == nullptr || source != in_memory || first != 0 || units == 0)
      reject("loading the state {:#010x} is not simulated", operands[0]);
    *prefetch = {join(operands[1], operands[2]), units};
  }

  static u64 word_address(Words operands, int first) {
    const u64 address = join(operands[first], operands[first + 1]);
    if (address % 4 != 0) reject("a packet has the odd address {:#x}", address);
    return address;
  }

  void write_clock(Words operands) {
    constexpr u32 both_words_of_the_counter = 0x980 | 2 << 18 | 1 << 30;
    if (operands[0] != both_words_of_the_counter)
      reject("reading the registers {:#010x} is not simulated", operands[0]);
    const u64 ticks = read_clock();
    std::memcpy(bus_.write_directly(word_address(operands, 1), sizeof(ticks)), &ticks,
                sizeof(ticks));
  }

  void event(Words operands) {
    constexpr u32 cache_invalidate = 49, label = 63;
    if (operands[0] == cache_flush) {
      bus_.fetch(word_address(operands, 1), sizeof(u32));
      bus_.flush();
    } else if (operands[0] == cache_invalidate) {
      bus_.invalidate();
    } else if (operands[0] != label) {
      reject("unknown event {:#x}", operands[0]);
    }
    state_.other_fragment_length =
        state_.registers.contains(SP_PS_INSTR_SIZE) ? state_.get(SP_PS_INSTR_SIZE) : 0;
  }

  void copy(Words operands) {
    static std::atomic<i64>& copied = counter("copied bytes");
    const u64 bytes = u64{4} * operands[0];
    const std::byte* from = bus_.read_directly(word_address(operands, 1), bytes);
    std::memmove(bus_.write_directly(word_address(operands, 3), bytes), from, bytes);
    copied += static_cast<i64>(bytes);
  }

  static constexpr u32 cache_flush = 4;

  Bus bus_;
  State state_;
  bool has_waited_ = false;  ///< for the work of whoever ran before
};

}  // namespace

void process(const Submission& submission) {
  Processor processor;
  for (u32 i = 0; i < submission.list_count; ++i) processor.run(submission.lists[i]);
  processor.finish();
}

}  // namespace simulator::adreno
