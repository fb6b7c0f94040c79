// From registers and descriptors to what a shader sees.
#include <algorithm>
#include <cstring>

#include "adreno/ir3/shader.hpp"

namespace simulator::adreno {
namespace {

constexpr u32 code_unit_bytes = 128, code_cache_units = 64;
constexpr u32 no_register = 0xfc;
constexpr u32 descriptor_words = 16, sampler_words = 4;

void check_prefetch(const char* what, const std::optional<State::Prefetch>& prefetch, u64 address,
                    u32 most_units) {
  if (prefetch && (prefetch->address != address || prefetch->units > most_units))
    reject("the {} that were loaded ahead are not those of the dispatch", what);
}

void check_modes(const State& state) {
  if (!state.computes) reject("a dispatch without the marker for compute work");
  if (!state.has_dropped_old_state)
    reject("a dispatch could use the code or descriptors of the one before: no SP_UPDATE_CNTL");
  // Mesa's code relies on 32-bit constants for half instructions, and on OpenGL's texel fetch.
  if (state.get(SP_MODE_CNTL) != 5 || (state.get(TPL1_MODE_CNTL) & 0x83) != 0x82)
    reject("the shader and texture modes are not those that Mesa compiles for");
  for (const u32 number : {SP_NC_MODE_CNTL_2, HLSQ_SHARED_CONSTS, SP_CS_PROGRAM_COUNTER_OFFSET})
    static_cast<void>(state.get(number));
  if (!bit(state.get(SP_CS_CONFIG), 8) || !bit(state.get(SP_CS_CONST_CONFIG), 8))
    reject("a dispatch with the compute stage disabled");
}

void read_code(const State& state, Bus& bus, ir3::Shader& shader) {
  const u32 units = state.get(SP_CS_INSTR_SIZE);
  check_prefetch("instructions", state.code, state.address(SP_CS_BASE),
                 std::min(units, code_cache_units));
  if (units > code_cache_units && state.other_fragment_length < units)
    reject("code that does not fit the cache is cut off at the fragment shader's length");
  const u64 bytes = u64{units} * code_unit_bytes;
  shader.program = &ir3::program_of({bus.fetch(state.address(SP_CS_BASE), bytes), bytes});
}

void read_grid(const State& state, ir3::Shader& shader) {
  const u32 sizes = state.get(SP_CS_NDRANGE_0), ids = state.get(SP_CS_CONST_CONFIG_0);
  shader.threads = {field(sizes, 11, 2) + 1, field(sizes, 21, 12) + 1, field(sizes, 31, 22) + 1};
  for (int d = 0; d < 3; ++d) {
    if (shader.groups[d] == 0 || shader.groups[d] > 0xffff)
      reject("a dispatch of {} groups in a dimension", shader.groups[d]);
    if (field(sizes, 1, 0) != 3 || state.get(SP_CS_NDRANGE_0 + 2 + 2 * d) != 0 ||
        state.get(SP_CS_NDRANGE_0 + 1 + 2 * d) != shader.groups[d] * shader.threads[d])
      reject("the global size is not that of the groups");
  }
  shader.group_register = field(ids, 7, 0);
  shader.thread_register = field(ids, 31, 24);
  if (field(ids, 15, 8) != no_register || field(ids, 23, 16) != no_register ||
      field(state.get(SP_CS_WGE_CNTL), 7, 0) != no_register ||
      (shader.group_register != no_register && (shader.group_register < ir3::first_shared ||
                                                shader.group_register > ir3::end_shared - 3)) ||
      (shader.thread_register != no_register && shader.thread_register > ir3::first_shared - 3))
    reject("the ids go to registers that cannot take them");
}

void read_resources(const State& state, ir3::Shader& shader) {
  constexpr u32 register_file = 96, waves_per_slot = 2, most_threads = 1024;
  const u32 control = state.get(SP_CS_CNTL_0), more = state.get(SP_CS_CNTL_1);
  const u32 footprint = field(control, 12, 7), widening = bit(control, 20) ? 2 : 1;
  if (bit(control, 20) != bit(state.get(SP_CS_WGE_CNTL), 9))
    reject("the two registers for the size of a wave disagree");
  if (!bit(control, 31) && shader.program->has_half_registers)
    reject("Mesa's half registers overlay the full ones, and the dispatch keeps them apart");
  if (shader.program->full_registers > 4 * footprint)
    reject("the code uses {} registers, and has {}", shader.program->full_registers, 4 * footprint);
  const u32 threads = shader.threads[0] * shader.threads[1] * shader.threads[2];
  const u64 waves = round_up(threads, ir3::lanes * widening) / (ir3::lanes * widening);
  if (threads > most_threads ||
      waves > register_file / (std::max(footprint, 1U) * widening) * waves_per_slot)
    reject("a group of {} threads does not fit a core", threads);
  shader.branch_stack = 2 * field(control, 19, 14);
  shader.shared_bytes = field(more, 4, 0) == 0 ? 32768 : 1024 * (field(more, 4, 0) + 1);
  shader.constant_words = 16 * field(state.get(SP_CS_CONST_CONFIG), 7, 0);
  if (field(more, 6, 5) == 3 || shader.constant_words > 512 + 256 * field(more, 6, 5))
    reject("the constants do not fit their share of the local memory");
  if ((state.constants.is_set >> shader.constant_words).any())
    reject("constants were loaded past the length of the dispatch's");
}

void read_private_memory(State& state, Bus& bus, ir3::Shader& shader) {
  constexpr u64 cores = 2, threads_per_core = 2048;
  shader.private_bytes = 512 * state.get(SP_CS_PVT_MEM_PARAM);
  if (shader.private_bytes == 0) return;
  const u64 per_core = u64{4096} * field(state.get(SP_CS_PVT_MEM_SIZE), 17, 0);
  if (per_core < threads_per_core * shader.private_bytes ||
      u64{2048} * state.get(SP_CS_PVT_MEM_STACK_OFFSET) < per_core)
    reject("the private memory of the cores' threads overlaps");
  bus.fetch(state.address(SP_CS_PVT_MEM_BASE), cores * per_core);
  if (state.private_memory_is_busy)
    reject("a race: two dispatches that overlap use private memory");
  state.private_memory_is_busy = true;
}

ir3::Image image_from(const u32* words) {
  constexpr u32 rgba_f16 = 0x62, rgba_f32 = 0x82, plain_swizzle = 0x6880, flat = 1;
  const u32 format = field(words[0], 29, 22);
  if ((format != rgba_f16 && format != rgba_f32) || (words[0] & ~(0xffU << 22)) != plain_swizzle ||
      field(words[1], 31, 30) != 0 || field(words[2], 31, 29) != flat ||
      field(words[2], 6, 4) != 0 || field(words[5], 31, 17) != 1 || words[3] != 0 ||
      std::any_of(words + 6, words + descriptor_words, [](u32 word) { return word != 0; }))
    reject("an image that is not linear 2D RGBA of f16 or f32 is not simulated");
  const ir3::Image image{join(words[4], field(words[5], 16, 0)), field(words[1], 14, 0),
                         field(words[1], 29, 15), field(words[2], 28, 7),
                         format == rgba_f16 ? 2U : 4U};
  if (image.address % 64 != 0 || image.pitch % (64U << field(words[2], 3, 0)) != 0)
    reject("an image at {:#x} with a pitch of {} is misaligned", image.address, image.pitch);
  if (image.width == 0 || image.height == 0 || std::max(image.width, image.height) > 16384 ||
      image.pitch < 4 * image.element_bytes * image.width)
    reject("an image of {}x{} with a pitch of {}", image.width, image.height, image.pitch);
  return image;
}

void read_images(const State& state, Bus& bus, ir3::Shader& shader) {
  const u32 config = state.get(SP_CS_CONFIG);
  const u32 textures = field(config, 16, 9), uavs = field(config, 28, 22);
  shader.samplers = field(config, 21, 17);
  if (textures > state.get(SP_CS_TSIZE) || uavs > state.get(SP_CS_USIZE))
    reject("the dispatch has more images than its tables");
  const auto table = [&](const char* what, u32 base, const auto& prefetch, u32 count, u32 words) {
    if (count == 0) return static_cast<const u32*>(nullptr);
    check_prefetch(what, prefetch, state.address(base), count);
    return reinterpret_cast<const u32*>(bus.fetch(state.address(base), u64{4} * count * words));
  };
  const u32* words =
      table("textures", SP_CS_TEXMEMOBJ_BASE, state.textures, textures, descriptor_words);
  for (u32 i = 0; i < textures; ++i, words += descriptor_words)
    shader.textures.push_back(image_from(words));
  words = table("UAVs", SP_CS_UAV_BASE, state.uavs, uavs, descriptor_words);
  for (u32 i = 0; i < uavs; ++i, words += descriptor_words)
    shader.uavs.push_back(image_from(words));
  words = table("samplers", SP_CS_SAMPLER_BASE, state.samplers, shader.samplers, sampler_words);
  constexpr std::array<u32, sampler_words> nearest_with_border{0x1b60, 0x30, 0, 0};
  for (u32 i = 0; i < shader.samplers; ++i, words += sampler_words) {
    if (!std::equal(nearest_with_border.begin(), nearest_with_border.end(), words))
      reject("a sampler that filters, wraps or scales is not simulated");
    bus.fetch(state.address(TPL1_CS_BORDER_COLOR_BASE), 128);
  }
}

}  // namespace

void dispatch(State& state, Bus& bus, const std::array<u32, 3>& groups) {
  static std::atomic<i64>& dispatches = counter("dispatches");
  static std::atomic<i64>& textures = counter("textures");
  static std::atomic<i64>& uav_stores = counter("image stores");
  ir3::Shader shader{.bus = bus, .constants = state.constants, .groups = groups};
  check_modes(state);
  bus.start_dispatch();
  read_code(state, bus, shader);
  read_grid(state, shader);
  read_resources(state, shader);
  read_private_memory(state, bus, shader);
  read_images(state, bus, shader);
  ir3::run(shader);
  ++dispatches;
  textures += static_cast<i64>(shader.textures.size());
  uav_stores += shader.has_stored_pixels ? 1 : 0;
  // A shader may overwrite constants, so no driver can count on the last one's.
  state.constants.is_set.reset();
  state.has_dropped_old_state = false;
}

}  // namespace simulator::adreno
