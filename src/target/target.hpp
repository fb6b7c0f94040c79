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
  std::string name;  ///< such as "x86-64-v4" or "sm_90"; plan files store it
  int cores = 1;     ///< CPU threads, or GPU multiprocessors
  int vector_bytes = 16;
  int vector_registers = 16;
  int capability = 0;             ///< CUDA compute capability, such as 90
  std::int64_t shared_bytes = 0;  ///< shared memory that one block may use
  std::int64_t cache_bytes = 0;   ///< L2: of one core on a CPU, of the whole chip on a GPU
  bool interprets = false;        ///< whether the graph is interpreted, with no kernels at all
  bool is_cpu = false;            ///< whether the work is divided among the host's threads

  // For GPUs.
  int block_threads = 1024;  ///< the most in a block
  /// Adjacent threads that can shuffle, in a block of whole subgroups; 1 without shuffles.
  int subgroup = 32;
  int matrix_side = 0;             ///< of the f16 matrices that a subgroup multiplies; 0 for none
  bool has_bf16_matrices = false;  ///< whether those matrices may also be bf16
  bool has_warp_matrices = false;  ///< NVIDIA's mma, with ldmatrix and cp.async to feed it
  bool has_warpgroup_matrices = false;  ///< NVIDIA's wgmma, with TMA to feed it
  bool has_clusters = false;            ///< whether blocks can reach each other's shared memory
  bool overlaps_launches = false;       ///< whether a launch can start before the last one ends
  bool compiles_long_code = false;      ///< whether the compiler stays quick on much unrolled code
  int image_alignment = 0;  ///< of an image's rows in bytes, if images are plain memory; else 0
  int image_side = 0;       ///< the most pixels in a row or a column of an image; 0 without images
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

/// An NVIDIA GPU under CUDA, with the name and the features of its compute capability.
Target cuda_target(int capability, int cores, std::int64_t shared_bytes, std::int64_t cache_bytes);

/// An AMD GPU of any name from gfx900 on, such as "gfx1101", with that many compute units.
Target amd_target(std::string name, int compute_units);

/// The same NVIDIA GPU with code from NAK, which has only what every GPU has, and tensor cores.
Target nak_target(Target gpu);
/// The target's name for the processor's usual compiler.
std::string native_name(const Target& target);

/// Whether a processor runs machine code that was compiled for the target named `compiled`.
bool can_run(const Target& processor, std::string_view compiled);

}  // namespace frit
