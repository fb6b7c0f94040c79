#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace frit {

/// `amd` and `hip` have the same machine code, and differ in what compiles a user's source.
enum class Family : std::uint8_t { reference, cpu, cuda, opencl, vulkan, amd, hip, adreno };
constexpr bool is_amd(Family family) { return family == Family::amd || family == Family::hip; }

/// All that the compiler knows about a processor. Code generation is a pure function of it.
struct Target {
  Family family = Family::reference;
  std::string name;  ///< "x86-64-v4", "aarch64", "portable", "sm_90"
  int cores = 1;     ///< CPU threads, or GPU multiprocessors
  int vector_bytes = 16;
  int vector_registers = 16;
  int capability = 0;             ///< CUDA compute capability, such as 90
  std::int64_t shared_bytes = 0;  ///< shared memory that one block may use
  std::int64_t cache_bytes = 0;   ///< L2: of one core on a CPU, of the whole chip on a GPU

  // For GPUs. The defaults are NVIDIA's under CUDA.
  int block_threads = 1024;  ///< the most in a block
  /// Adjacent threads that can shuffle, in a block of whole subgroups; 1 without shuffles.
  int subgroup = 32;
  int matrix_side = 0;  ///< of the f16 matrices that a subgroup multiplies; 0 for none
  int image_side = 0;   ///< the most pixels in a row or a column of an image; 0 without images
  bool prefers_images = false;  ///< whether contractions read their operands from images
  bool has_f64 = true;
  bool exact_division = true;  ///< whether the instruction for floats is correctly rounded
  int subnormal_bytes = 0;     ///< a mask of the float sizes whose subnormals are kept on request
  int loop_trips = 0;  ///< after which the driver ends all loops of a thread; 0 for no such limit
  bool through_mesa = false;      ///< whether Mesa's compilers make the machine code
  bool spares_registers = false;  ///< whether to keep loops rolled and vectors short
};

/// Lavapipe before Mesa 25 silently leaves a loop once a thread has made this many trips in all.
constexpr int old_lavapipe_trips = 65535;

/// A typical processor of the named kind, for compiling without the device.
Target target_named(std::string_view name);

/// An AMD GPU of any name from gfx900 on, such as "gfx1101", with that many compute units.
Target amd_target(std::string name, int compute_units);

/// The same NVIDIA GPU with code from NAK, which has only what every GPU has, and tensor cores.
Target nak_target(Target gpu);
/// The target's name for the processor's usual compiler.
std::string native_name(const Target& target);

/// Whether a processor runs machine code that was compiled for the target named `compiled`.
bool can_run(const Target& processor, std::string_view compiled);

}  // namespace frit
