#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace frit {

constexpr std::int64_t kibibyte = 1024;
constexpr std::int64_t mebibyte = kibibyte * kibibyte;

/// The instructions of a CPU. Code for `portable` uses only what a C compiler assumes by default.
enum class InstructionSet : std::uint8_t { portable, x86_64, aarch64 };

/// The signs of the operands for which a processor sums the products of four bytes in one step.
enum class ByteDots : std::uint8_t {
  none,
  mixed,  ///< one unsigned and one signed, as with VNNI
  alike,  ///< both signed or both unsigned, as on Arm
  any
};

/// All that the compiler knows about a processor: its limits and its features. Code generation is a
/// pure function of it.
struct Target {
  /// The name of the Backend that compiles for it. Only the registry and the back ends look at it;
  /// other code asks for a feature.
  std::string_view backend;
  std::string name;                 ///< such as "x86-64-v4" or "sm_90"; plan files store it
  bool interprets = false;          ///< whether the graph is interpreted, with no kernels at all
  bool is_cpu = false;              ///< whether the work is divided among the host's threads
  int cores = 1;                    ///< CPU threads, or GPU multiprocessors
  int vector_bytes = 16;            ///< the widest vector that one thread loads or computes on
  int vector_registers = 16;        ///< how many registers one thread has for such values
  std::int64_t shared_bytes = 0;    ///< shared memory that one block of GPU threads may use
  std::int64_t cache_bytes = 0;     ///< L2: of one core on a CPU, of the whole chip on a GPU
  std::int64_t largest_buffer = 0;  ///< the bytes that one allocation may have; 0 for no limit
  InstructionSet instruction_set = InstructionSet::portable;  ///< only for a CPU
  /// NVIDIA's compute capability, such as 90. It tells a back end which encoding to write.
  int capability = 0;

  // The threads of a GPU.
  int block_threads = 1024;  ///< the most threads in a block
  /// How many adjacent threads can exchange values by shuffles; 1 where there are no shuffles.
  int subgroup = 32;
  bool has_clusters = false;       ///< whether blocks can reach each other's shared memory
  bool has_atomics = false;        ///< on integers of 32 and 64 bits
  bool overlaps_launches = false;  ///< whether a launch can start before the last one ends

  // The matrix instructions of a GPU, or a CPU's AMX.
  int matrix_side = 0;  ///< the side of the square f16 matrices that a subgroup multiplies, or 0
  /// The sizes that the instruction has, where it takes several to multiply two such matrices.
  struct MatrixPiece {
    int rows = 0, columns = 0, depth = 0;
  } matrix_piece;
  bool has_bf16_matrices = false;  ///< whether a subgroup also multiplies bf16 matrices
  bool has_byte_matrices = false;  ///< whether it also multiplies matrices of i8 or u8
  bool has_fp8_matrices = false;
  bool has_f64_matrices = false;
  bool has_warp_matrices = false;       ///< NVIDIA's mma, with ldmatrix and cp.async to feed it
  bool has_warpgroup_matrices = false;  ///< NVIDIA's wgmma, with TMA to feed it
  bool rounds_to_tf32 = false;          ///< whether those may round f32 operands to 11 bits

  // The images (textures) of a GPU.
  int image_side = 0;       ///< the most pixels in a row or a column of an image; 0 without images
  int image_alignment = 0;  ///< in bytes, of an image's rows if images are plain memory; else 0
  bool prefers_images = false;  ///< whether contractions read their operands from images

  // Arithmetic.
  bool has_f64 = true;
  bool has_words = false;  ///< whether a CPU has Intrinsic::load_words and the dot products of i16
  ByteDots byte_dots = ByteDots::none;
  bool has_byte_pairs = false;  ///< whether it sums pairs of u8 times i8 in a saturating i16
  bool has_bf16_dots = false;   ///< whether it adds the products of two bf16 pairs to an f32
  bool exact_division = true;   ///< whether the instruction that divides floats rounds correctly
  int subnormal_bytes = 0;      ///< a mask of the float sizes whose subnormals are kept on request

  // The compiler and the driver.
  bool has_emitter = false;  ///< whether frit writes a CPU's machine code itself, with no compiler
  bool compiles_long_code = false;  ///< whether the compiler stays quick on much unrolled code
  /// If not 0, the driver ends all loops of a thread once they have made this many trips in all.
  int loop_trips = 0;
  /// Asks the skeletons for rolled loops and short vectors. It is set for the second attempt at a
  /// kernel that ran out of registers.
  bool spares_registers = false;
  /// Asks for weights in a form that also serves plans for other sizes.
  bool shares_weights = false;
};

}  // namespace frit
