#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

/// A module for an Adreno: ir3 code, and what a driver must set up for it.
namespace frit::ir3_bundle {

/// Vulkan's limit on the groups in one dimension, and so the most that the hardware is known to
/// run.
constexpr std::int64_t most_groups = 65535;
/// A longer grid is folded into rows of this many groups.
constexpr std::int64_t groups_per_row = 32768;
/// An image's address and its pitch are multiples of this many bytes.
constexpr int image_alignment = 64;
/// An instruction has four bits for the number of a sampler.
constexpr int most_images = 16;

struct Resources {
  std::uint32_t arguments = 0;         ///< of 64 bits each, at the start of the constant file
  std::uint32_t constant_vectors = 0;  ///< of four words
  std::uint32_t first_immediate_vector = 0;
  std::uint32_t registers = 0, half_registers = 0;  ///< in vectors of four
  std::uint32_t merged_registers = 0;               ///< whether the half ones overlay the others
  std::uint32_t wide_waves = 0;                     ///< 128 threads instead of 64
  std::uint32_t branch_stack = 0;
  std::uint32_t shared_bytes = 0;
  std::uint32_t private_bytes = 0, private_per_wave = 0;
  std::uint32_t thread_register = 0, block_register = 0;  ///< where the hardware puts the ids
  std::uint32_t folds_grid = 0;  ///< whether the grid is in rows, and an argument gives its size
};

/// An image over the memory that an argument points to, with no gaps between its rows.
struct Image {
  std::uint32_t argument = 0, width = 0, height = 0, element_bytes = 0;
  /// Whether the kernel takes the image to start at the last aligned address up to the argument.
  std::uint32_t starts_early = 0;
};

struct Kernel {
  std::string name;
  Resources resources;
  std::vector<std::uint64_t> code;
  std::vector<std::uint32_t> immediates;
  std::vector<Image> images;
  std::vector<std::uint8_t> textures;  ///< the image that each texture reads
};

std::string join(std::vector<Kernel> kernels);
/// The kernels of a module. Refuses bytes that `join` did not write.
std::vector<Kernel> split(std::string_view bytes);

}  // namespace frit::ir3_bundle
