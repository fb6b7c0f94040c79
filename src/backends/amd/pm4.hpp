#pragma once

#include <cstdint>

/// Packets and registers of RDNA3's compute queues. The names follow Linux's nvd.h, soc21_enum.h
/// and gc_11_0_0_offset.h.
namespace frit::device::amd::pm4 {

using std::uint32_t;

enum class Opcode : std::uint8_t {
  nop = 0x10,
  dispatch_direct = 0x15,
  write_data = 0x37,
  wait_reg_mem = 0x3c,
  indirect_buffer = 0x3f,
  event_write = 0x46,
  release_mem = 0x49,
  dma_data = 0x50,
  acquire_mem = 0x58,
  set_sh_reg = 0x76,
};

constexpr uint32_t type_3 = 3U << 30;
constexpr int count_shift = 16;
constexpr uint32_t count_mask = 0x3fff;
constexpr int opcode_shift = 8;
constexpr uint32_t compute_shader_type = 1U << 1;

constexpr uint32_t header(Opcode opcode, std::size_t body_words) {
  const bool is_for_shader = opcode == Opcode::dispatch_direct || opcode == Opcode::set_sh_reg;
  return type_3 | static_cast<uint32_t>(body_words - 1) << count_shift |
         static_cast<uint32_t>(opcode) << opcode_shift | (is_for_shader ? compute_shader_type : 0);
}

/// Offsets from the start of the shader registers, as SET_SH_REG takes them.
enum class Register : std::uint16_t {
  start_x = 0x204,                   ///< then y and z
  num_thread_x = 0x207,              ///< then y and z
  pgm_lo = 0x20c,                    ///< then hi
  dispatch_scratch_base_lo = 0x210,  ///< then hi
  pgm_rsrc1 = 0x212,                 ///< then rsrc2
  resource_limits = 0x215,
  tmpring_size = 0x218,
  restart_x = 0x21b,  ///< then y and z
  pgm_rsrc3 = 0x228,
  user_data_0 = 0x240,  ///< the first of 16
};

constexpr int address_shift = 8;  ///< of code and scratch

// COMPUTE_PGM_RSRC1 and RSRC2.
constexpr uint32_t rsrc1_priv = 1U << 20;
constexpr uint32_t rsrc2_trap_present = 1U << 6;
constexpr int rsrc2_lds_size_shift = 15;
constexpr int lds_granule_bytes = 512;
constexpr int most_lds_bytes = 65536;

// COMPUTE_TMPRING_SIZE.
constexpr int tmpring_most_waves = 0xfff;
constexpr int tmpring_wave_size_shift = 12;
constexpr int tmpring_most_granules = 0x7fff;
constexpr int scratch_granule_bytes = 256;

// COMPUTE_DISPATCH_INITIATOR.
constexpr uint32_t compute_shader_enable = 1U << 0;
constexpr uint32_t force_start_at_000 = 1U << 2;
constexpr uint32_t wave32_enable = 1U << 15;

// WRITE_DATA.
constexpr uint32_t write_to_memory = 5U << 8;
constexpr uint32_t write_confirm = 1U << 20;

// WAIT_REG_MEM.
constexpr uint32_t wait_greater_or_equal = 5;
constexpr uint32_t wait_on_memory = 1U << 4;
constexpr uint32_t poll_interval = 10;

// INDIRECT_BUFFER.
constexpr uint32_t indirect_valid = 1U << 23;
constexpr uint32_t most_indirect_words = 0xfffff;

// EVENT_WRITE and RELEASE_MEM: an event type, and the index that goes with it.
constexpr uint32_t cs_partial_flush = 0x07 | 4U << 8;
constexpr uint32_t cache_flush_and_inv_ts_event = 0x14 | 5U << 8;

// RELEASE_MEM.
constexpr uint32_t release_glm_writeback = 1U << 12;
constexpr uint32_t release_glm_invalidate = 1U << 13;
constexpr uint32_t release_gl2_writeback = 1U << 21;
constexpr uint32_t release_in_sequence = 1U << 22;
constexpr uint32_t release_bypass_cache = 3U << 25;
constexpr uint32_t interrupt_after_write = 2U << 24;
constexpr uint32_t send_64_bits = 2U << 29;
constexpr uint32_t send_gpu_clock = 3U << 29;
constexpr double clock_hertz = 100e6;

// DMA_DATA.
constexpr uint32_t dma_to_l2 = 3U << 20;
constexpr uint32_t dma_from_l2 = 3U << 29;
constexpr uint32_t dma_sync = 1U << 31;
/// Below the 32 KiB that RDNA3 moves reliably in one packet, and whole cache lines.
constexpr int most_dma_bytes = 32768 - 128;

// ACQUIRE_MEM's GCR_CNTL.
constexpr uint32_t gli_invalidate = 1U << 0;  ///< instructions
constexpr uint32_t glm_writeback = 1U << 4;
constexpr uint32_t glm_invalidate = 1U << 5;
constexpr uint32_t glk_invalidate = 1U << 7;  ///< scalar loads
constexpr uint32_t glv_invalidate = 1U << 8;  ///< vector loads
constexpr uint32_t gl1_invalidate = 1U << 9;
constexpr uint32_t gl2_invalidate = 1U << 14;
constexpr uint32_t gl2_writeback = 1U << 15;
constexpr uint32_t whole_size_low = 0xffffffff;
constexpr uint32_t whole_size_high = 0xffffff;

/// What a kernel needs to see the results of earlier ones, which are in L2.
constexpr uint32_t near_caches = glk_invalidate | glv_invalidate | gl1_invalidate;
/// What it needs to see new code, and the writes of the host and of other devices.
constexpr uint32_t all_caches =
    near_caches | gli_invalidate | glm_writeback | glm_invalidate | gl2_invalidate | gl2_writeback;

}  // namespace frit::device::amd::pm4
