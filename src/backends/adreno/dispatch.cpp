#include "backends/adreno/dispatch.hpp"

#include <algorithm>

#include "support/error.hpp"
#include "support/integer.hpp"

namespace frit::device::adreno {

using namespace a6xx;
using std::uint64_t;
using Slots = std::span<const int64_t>;

namespace {

constexpr int constant_word_bytes = 4, vector_words = 4, pixel_lanes = 4;
constexpr int image_bytes = image_words * constant_word_bytes;

/// Textures and UAVs are described alike. The pitch needs only the least alignment, which is what 0
/// in that field means.
void describe_image(uint32_t* words, const ir3_bundle::Image& image, uint64_t address) {
  const uint64_t skipped = address % ir3_bundle::image_alignment;
  FRIT_ASSERT(skipped == 0 || image.starts_early != 0);
  address -= skipped;
  const std::array<uint32_t, image_words> descriptor{
      swizzle_x(0) | swizzle_y(1) | swizzle_z(2) | swizzle_w(3) |
          image_format(image.element_bytes == 2 ? format_rgba_f16 : format_rgba_f32),
      image_width(image.width) | image_height(image.height + (skipped > 0 ? 1 : 0)),
      image_pitch(uint64_t{image.width} * pixel_lanes * image.element_bytes) | image_type(type_2d),
      0,
      static_cast<uint32_t>(address),
      image_address_high(address >> 32) | image_depth(1)};
  std::ranges::copy(descriptor, words);
}

}  // namespace

Dispatch::Dispatch(Launch launch, const ir3_bundle::Kernel& kernel, uint64_t code)
    : launch_(std::move(launch)),
      kernel_(kernel),
      code_(code),
      private_per_thread_(round_up(kernel.resources.private_bytes, private_unit_bytes)),
      private_per_core_(round_up(private_per_thread_ * threads_per_core, core_unit_bytes)) {
  const ir3_bundle::Resources& needs = kernel.resources;
  const auto is_one = [](const Word& size) { return size.slot < 0 && size.offset == 1; };
  if (launch_.arguments.size() != needs.arguments || needs.constant_vectors > constant_vectors ||
      needs.arguments >= 2 * constant_vectors || !is_one(launch_.grid[1]) ||
      !is_one(launch_.grid[2]) ||
      std::ranges::any_of(kernel.images,
                          [&](const auto& image) { return image.argument >= needs.arguments; }) ||
      std::ranges::any_of(kernel.textures,
                          [&](std::size_t image) { return image >= kernel.images.size(); })) {
    refuse("the ir3 kernel {} does not fit its launch", kernel.name);
  }
}

int64_t Dispatch::descriptor_bytes() const {
  const int textures = count(kernel_.textures);
  return (count(kernel_.images) + textures) * image_bytes +
         round_up(int64_t{textures} * sampler_words * constant_word_bytes, image_bytes);
}

uint32_t Dispatch::code_units() const {
  return ceil_div(count(kernel_.code) * int64_t{sizeof(kernel_.code[0])}, code_unit_bytes);
}

bool Dispatch::differs(Slots old, Slots slots) const {
  const auto changes = [&](const Word& word) { return word.resolve(old) != word.resolve(slots); };
  return changes(launch_.grid[0]) || std::ranges::any_of(launch_.arguments, changes);
}

/// A UAV for each image, then the textures, then a sampler for each of those.
void Dispatch::write_descriptors(uint32_t* words, Slots slots) const {
  const auto add = [&](const ir3_bundle::Image& image) {
    describe_image(words, image, launch_.arguments[image.argument].resolve(slots));
    words += image_words;
  };
  for (const ir3_bundle::Image& image : kernel_.images) add(image);
  for (const std::size_t image : kernel_.textures) add(kernel_.images[image]);
  const std::array<uint32_t, sampler_words> sampler{
      wrap_s(clamp_to_border) | wrap_t(clamp_to_border) | wrap_r(clamp_to_border),
      no_seamless_cubes() | whole_coordinates()};
  for (std::size_t i = 0; i < kernel_.textures.size(); ++i)
    words = std::ranges::copy(sampler, words).out;
}

void Dispatch::write_packets(Packets& packets, uint64_t descriptors, uint64_t private_memory,
                             Slots slots) const {
  packets.set(Register::SP_UPDATE_CNTL, {update_compute_state() | update_compute_uavs()});
  write_program(packets, private_memory);
  write_constants(packets, slots);
  write_images(packets, descriptors);
  // After a miss in its cache, the chip may check a fetch against the length of the fragment shader
  // in the other set of registers. An event switches between the sets.
  const bool can_miss = code_units() > code_cache_units;
  if (can_miss) {
    packets.set(Register::SP_PS_INSTR_SIZE, {code_units()});
    packets.event(Event::label);
  }
  write_grid(packets, launch_.grid[0].resolve(slots));
  if (can_miss) packets.event(Event::label);
}

void Dispatch::write_program(Packets& packets, uint64_t private_memory) const {
  const ir3_bundle::Resources& needs = kernel_.resources;
  constexpr int64_t deepest_branches = 64, branches_per_unit = 2;
  const int64_t constants = round_up(needs.constant_vectors, constant_length_unit);
  packets.set(Register::SP_CS_CONST_CONFIG,
              {constant_length(constants / constant_length_unit) | enabled()});
  packets.set(Register::SP_CS_CONFIG,
              {enabled() | texture_count(kernel_.textures.size()) |
               sampler_count(kernel_.textures.size()) | uav_count(kernel_.images.size())});
  // The shared size is one less than its units, and 0 would mean all of it.
  packets.set(
      Register::SP_CS_CNTL_0,
      {half_footprint(needs.half_registers) | full_footprint(needs.registers) |
           branch_stack(ceil_div(std::min<int64_t>(needs.branch_stack, deepest_branches),
                                 branches_per_unit)) |
           wide_waves(needs.wide_waves) | merged_registers(needs.merged_registers),
       shared_size(std::max<int64_t>(ceil_div(needs.shared_bytes, shared_unit_bytes) - 1, 1)) |
           constant_mode(ceil_div(std::max<int64_t>(constants - least_constant_vectors, 0),
                                  constant_mode_step))});
  packets.set(Register::SP_CS_INSTR_SIZE, {code_units()});
  packets.set(Register::SP_CS_PROGRAM_COUNTER_OFFSET, {0});
  packets.set_address(Register::SP_CS_BASE, code_);
  packets.set(Register::SP_CS_PVT_MEM_PARAM,
              {private_per_thread(private_per_thread_ / private_unit_bytes)});
  packets.set_address(Register::SP_CS_PVT_MEM_BASE, private_per_thread_ > 0 ? private_memory : 0);
  packets.set(Register::SP_CS_PVT_MEM_SIZE, {private_per_core(private_per_core_ / core_unit_bytes) |
                                             private_per_wave(needs.private_per_wave)});
  packets.set(Register::SP_CS_PVT_MEM_STACK_OFFSET,
              {stack_offset(private_per_core_ / stack_unit_bytes)});
  packets.prefetch(state_code, code_, std::min<uint32_t>(code_units(), code_cache_units));
  packets.set(Register::SP_CS_CONST_CONFIG_0,
              {group_id_register(needs.block_register) | group_size_register(no_register) |
                   group_offset_register(no_register) | thread_id_register(needs.thread_register),
               linear_id_register(no_register) | wide_waves_too(needs.wide_waves)});
}

void Dispatch::write_constants(Packets& packets, Slots slots) const {
  const ir3_bundle::Resources& needs = kernel_.resources;
  std::array<uint32_t, std::size_t{constant_vectors} * vector_words> words;
  // Nothing may be loaded past the last vector that the code reads.
  const auto load = [&](uint32_t first, std::size_t filled) {
    const int64_t room = std::max(int64_t{needs.constant_vectors} - first, int64_t{0});
    const std::size_t length = round_up(static_cast<int64_t>(filled), vector_words);
    std::fill(words.begin() + filled, words.begin() + length, 0);
    packets.load_constants(first,
                           {words.data(), std::min<std::size_t>(length, room * vector_words)});
  };
  std::size_t filled = 0;
  const auto add = [&](const Word& argument) {
    const auto value = static_cast<uint64_t>(argument.resolve(slots));
    words[filled++] = static_cast<uint32_t>(value);
    words[filled++] = static_cast<uint32_t>(value >> 32);
  };
  for (const Word& argument : launch_.arguments) add(argument);
  if (needs.folds_grid != 0) add(launch_.grid[0]);
  load(0, filled);
  filled = std::min(kernel_.immediates.size(), words.size());
  std::copy_n(kernel_.immediates.begin(), filled, words.begin());
  load(needs.first_immediate_vector, filled);
}

void Dispatch::write_images(Packets& packets, uint64_t descriptors) const {
  const auto uavs = static_cast<uint32_t>(kernel_.images.size());
  const auto textures = static_cast<uint32_t>(kernel_.textures.size());
  const auto bind = [&](State state, Register base, uint32_t before, uint32_t units) {
    if (units == 0) return;
    const uint64_t address = descriptors + uint64_t{before} * image_bytes;
    packets.prefetch(state, address, units);
    packets.set_address(base, address);
  };
  bind(state_uavs, Register::SP_CS_UAV_BASE, 0, uavs);
  bind(state_textures, Register::SP_CS_TEXMEMOBJ_BASE, uavs, textures);
  bind(state_samplers, Register::SP_CS_SAMPLER_BASE, uavs + textures, textures);
  packets.set(Register::SP_CS_USIZE, {uavs});
  packets.set(Register::SP_CS_TSIZE, {textures});
}

void Dispatch::write_grid(Packets& packets, int64_t groups) const {
  const bool folds = groups > ir3_bundle::most_groups;
  const int64_t across = folds ? ir3_bundle::groups_per_row : groups;
  const int64_t rows = folds ? ceil_div(groups, across) : 1;
  if (rows > ir3_bundle::most_groups || (folds && kernel_.resources.folds_grid == 0))
    refuse("an Adreno cannot run the {} groups of the kernel {}", groups, kernel_.name);
  const auto& [x, y, z] = launch_.block;
  const auto word = [](int64_t value) { return static_cast<uint32_t>(value); };
  packets.set(Register::SP_CS_NDRANGE_0,
              {dimensions(3) | last_thread_x(x - 1) | last_thread_y(y - 1) | last_thread_z(z - 1),
               word(across * x), 0, word(rows * y), 0, word(z), 0});
  packets.add(groups == 0 ? Opcode::CP_NOP : Opcode::CP_EXEC_CS, {0, word(across), word(rows), 1});
}

}  // namespace frit::device::adreno
