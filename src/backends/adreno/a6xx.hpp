#pragma once

#include <cstdint>

/// The packets, registers and descriptors of the Adreno 630 that compute work needs. Registers have
/// the names of Mesa 25.2's database.
namespace frit::device::adreno::a6xx {

using std::uint32_t;

// clang-format off
#define FRIT_A6XX_OPCODES(X) \
  X(CP_NOP, 0x10) X(CP_WAIT_MEM_WRITES, 0x12) X(CP_WAIT_FOR_ME, 0x13) X(CP_WAIT_FOR_IDLE, 0x26) \
  X(CP_EXEC_CS, 0x33) X(CP_LOAD_STATE6_FRAG, 0x34) X(CP_REG_TO_MEM, 0x3e) X(CP_EVENT_WRITE, 0x46) \
  X(CP_SET_MARKER, 0x65) X(CP_MEMCPY, 0x75)

#define FRIT_A6XX_REGISTERS(X) \
  X(CP_ALWAYS_ON_COUNTER, 0x0980) X(UCHE_CLIENT_PF, 0x0e19) \
  X(SP_CS_CNTL_0, 0xa9b0) X(SP_CS_CNTL_1, 0xa9b1) X(SP_CS_PROGRAM_COUNTER_OFFSET, 0xa9b3) \
  X(SP_CS_BASE, 0xa9b4) X(SP_CS_PVT_MEM_PARAM, 0xa9b6) X(SP_CS_PVT_MEM_BASE, 0xa9b7) \
  X(SP_CS_PVT_MEM_SIZE, 0xa9b9) X(SP_CS_TSIZE, 0xa9ba) X(SP_CS_CONFIG, 0xa9bb) \
  X(SP_CS_INSTR_SIZE, 0xa9bc) X(SP_CS_PVT_MEM_STACK_OFFSET, 0xa9bd) X(SP_CS_SAMPLER_BASE, 0xa9e2) \
  X(SP_CS_TEXMEMOBJ_BASE, 0xa9e6) X(SP_CS_UAV_BASE, 0xa9f2) X(SP_CS_USIZE, 0xaa00) \
  X(SP_MODE_CNTL, 0xab00) X(SP_PS_INSTR_SIZE, 0xab05) X(SP_DBG_ECO_CNTL, 0xae00) \
  X(SP_CHICKEN_BITS, 0xae03) X(SP_NC_MODE_CNTL_2, 0xae04) X(SP_PERFCTR_SHADER_MASK, 0xae0f) \
  X(TPL1_CS_BORDER_COLOR_BASE, 0xb180) X(TPL1_MODE_CNTL, 0xb309) X(TPL1_DBG_ECO_CNTL, 0xb600) \
  X(SP_CS_CONST_CONFIG, 0xb987) X(SP_CS_NDRANGE_0, 0xb990) X(SP_CS_CONST_CONFIG_0, 0xb997) \
  X(SP_CS_WGE_CNTL, 0xb998) X(SP_UPDATE_CNTL, 0xbb08) \
  X(HLSQ_SHARED_CONSTS, 0xbb11) X(HLSQ_DBG_ECO_CNTL, 0xbe04)
// clang-format on

#define FRIT_A6XX_ENUMERATOR(name, value) name = (value),
enum class Opcode : uint32_t { FRIT_A6XX_OPCODES(FRIT_A6XX_ENUMERATOR) };
enum class Register : uint32_t { FRIT_A6XX_REGISTERS(FRIT_A6XX_ENUMERATOR) };
#undef FRIT_A6XX_ENUMERATOR

/// Some bits of a word.
struct Field {
  int low, high = low;

  [[nodiscard]] constexpr uint32_t most() const { return (2U << (high - low)) - 1; }
  [[nodiscard]] constexpr uint32_t of(uint32_t word) const { return word >> low & most(); }
  /// Throws if the value does not fit.
  uint32_t operator()(std::uint64_t value = 1) const;
};

constexpr Field packet_type{28, 31};
constexpr uint32_t type_registers = 4, type_opcode = 7;
constexpr Field register_count{0, 6}, register_count_parity{7}, first_register{8, 26},
    first_register_parity{27};
constexpr Field opcode_count{0, 13}, opcode_count_parity{15}, opcode{16, 22}, opcode_parity{23};
constexpr std::size_t most_list_words = 0xfffff;

enum class Event : uint32_t { cache_flush = 4, cache_invalidate = 49, label = 63 };
constexpr uint32_t marker_compute = 8;
constexpr Field read_register{0, 17}, read_count{18, 29}, read_to_wide_address{30};
constexpr double clock_hertz = 19.2e6;

constexpr Field state_offset{0, 13}, state_type{14, 15}, state_source{16, 17}, state_block{18, 21},
    state_units{22, 31};
constexpr uint32_t source_packet = 0, source_memory = 2;
struct State {
  uint32_t type, block;
};
constexpr State state_code{0, 13}, state_constants{1, 13}, state_uavs{3, 13}, state_samplers{0, 5},
    state_textures{1, 5};

// SP_UPDATE_CNTL drops the state that earlier packets asked to load.
constexpr Field update_compute_state{5}, update_compute_uavs{6}, update_everything{0, 19};

constexpr Field half_footprint{1, 6}, full_footprint{7, 12}, branch_stack{14, 19}, wide_waves{20},
    merged_registers{31};                                       // SP_CS_CNTL_0
constexpr Field shared_size{0, 4}, constant_mode{5, 6};         // SP_CS_CNTL_1
constexpr Field private_per_thread{0, 7};                       // SP_CS_PVT_MEM_PARAM
constexpr Field private_per_core{0, 17}, private_per_wave{31};  // SP_CS_PVT_MEM_SIZE
constexpr Field stack_offset{0, 18};                            // SP_CS_PVT_MEM_STACK_OFFSET
constexpr Field enabled{8}, texture_count{9, 16}, sampler_count{17, 21},
    uav_count{22, 28};                  // SP_CS_CONFIG
constexpr Field constant_length{0, 7};  // SP_CS_CONST_CONFIG, with `enabled`
constexpr Field dimensions{0, 1}, last_thread_x{2, 11}, last_thread_y{12, 21},
    last_thread_z{22, 31};  // SP_CS_NDRANGE_0
constexpr Field group_id_register{0, 7}, group_size_register{8, 15}, group_offset_register{16, 23},
    thread_id_register{24, 31};                               // SP_CS_CONST_CONFIG_0
constexpr Field linear_id_register{0, 7}, wide_waves_too{9};  // SP_CS_WGE_CNTL
constexpr uint32_t no_register = 0xfc;
constexpr Field constant_demotion{0}, shader_sample_mode{1, 2};  // SP_MODE_CNTL
constexpr Field texture_sample_mode{0, 1}, clamp_before_rounding{5},
    type_from_instruction{7};  // TPL1_MODE_CNTL
constexpr uint32_t sample_mode_gl = 2;

// Workarounds in bits without public names, as Mesa's drivers set them on this chip.
constexpr uint32_t shader_workarounds = 0x1430, texture_workarounds = 0x108000,
                   sequencer_workarounds = 0x80000, cache_prefetch = 4, count_all_stages = 0x3f;

constexpr int code_unit_bytes = 128, code_cache_units = 64;
constexpr int constant_vectors = 256, constant_length_unit = 4;
/// The constants' share of the memory that also holds shared variables.
constexpr int least_constant_vectors = 128, constant_mode_step = 64;
constexpr int shared_unit_bytes = 1024;
constexpr int private_unit_bytes = 512, core_unit_bytes = 4096, stack_unit_bytes = 2048;
constexpr int cores = 2, threads_per_core = 2048;

constexpr int image_words = 16, sampler_words = 4, border_bytes = 128;
constexpr Field swizzle_x{4, 6}, swizzle_y{7, 9}, swizzle_z{10, 12}, swizzle_w{13, 15},
    image_format{22, 29};                                        // word 0
constexpr Field image_width{0, 14}, image_height{15, 29};        // word 1
constexpr Field image_pitch{7, 28}, image_type{29, 31};          // word 2
constexpr Field image_address_high{0, 16}, image_depth{17, 29};  // word 5
constexpr uint32_t format_rgba_f16 = 0x62, format_rgba_f32 = 0x82, type_2d = 1;
constexpr Field wrap_s{5, 7}, wrap_t{8, 10}, wrap_r{11, 13};  // word 0 of a sampler
constexpr Field no_seamless_cubes{4}, whole_coordinates{5};   // word 1
constexpr uint32_t clamp_to_border = 3;

}  // namespace frit::device::adreno::a6xx
