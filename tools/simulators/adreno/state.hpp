#pragma once

#include <bitset>
#include <optional>
#include <unordered_map>

#include "adreno/bus.hpp"

namespace simulator::adreno {

/// The registers that have meaning to the simulator, as Mesa's database names them.
enum Register : u32 {
  SP_CS_CNTL_0 = 0xa9b0,
  SP_CS_CNTL_1 = 0xa9b1,
  SP_CS_PROGRAM_COUNTER_OFFSET = 0xa9b3,
  SP_CS_BASE = 0xa9b4,
  SP_CS_PVT_MEM_PARAM = 0xa9b6,
  SP_CS_PVT_MEM_BASE = 0xa9b7,
  SP_CS_PVT_MEM_SIZE = 0xa9b9,
  SP_CS_TSIZE = 0xa9ba,
  SP_CS_CONFIG = 0xa9bb,
  SP_CS_INSTR_SIZE = 0xa9bc,
  SP_CS_PVT_MEM_STACK_OFFSET = 0xa9bd,
  SP_CS_SAMPLER_BASE = 0xa9e2,
  SP_CS_TEXMEMOBJ_BASE = 0xa9e6,
  SP_CS_UAV_BASE = 0xa9f2,
  SP_CS_USIZE = 0xaa00,
  SP_MODE_CNTL = 0xab00,
  SP_PS_INSTR_SIZE = 0xab05,
  SP_NC_MODE_CNTL_2 = 0xae04,
  TPL1_CS_BORDER_COLOR_BASE = 0xb180,
  TPL1_MODE_CNTL = 0xb309,
  SP_CS_CONST_CONFIG = 0xb987,
  SP_CS_NDRANGE_0 = 0xb990,
  SP_CS_CONST_CONFIG_0 = 0xb997,
  SP_CS_WGE_CNTL = 0xb998,
  SP_UPDATE_CNTL = 0xbb08,
  HLSQ_SHARED_CONSTS = 0xbb11,
};

constexpr u32 constant_words = 1024;

struct Constants {
  std::array<u32, constant_words> words{};
  std::bitset<constant_words> is_set;
};

/// What packets have set up. A submission starts with none of it, since another process may have
/// run before.
struct State {
  /// What a packet has asked to load from memory ahead of a dispatch.
  struct Prefetch {
    u64 address;
    u32 units;
  };

  [[nodiscard]] u32 get(u32 number) const {
    const auto found = registers.find(number);
    if (found == registers.end()) reject("a dispatch with the register {:#x} never set", number);
    return found->second;
  }
  [[nodiscard]] u64 address(u32 number) const { return join(get(number), get(number + 1)); }

  std::unordered_map<u32, u32> registers;
  Constants constants;
  std::optional<Prefetch> code, samplers, textures, uavs;
  bool computes = false;
  bool has_dropped_old_state = false;
  u32 other_fragment_length = 0;  ///< in the set of registers that an event last switched away from
  bool private_memory_is_busy = false;
};

/// Checks the state, and runs the groups.
void dispatch(State& state, Bus& bus, const std::array<u32, 3>& groups);

}  // namespace simulator::adreno
