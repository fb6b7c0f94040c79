#pragma once

#include <functional>
#include <string_view>
#include <vector>

#include "ir/loop.hpp"

/// Legalisation: the passes that leave a Loop function with only what a back end can spell. Each
/// back end lists those that it needs.
namespace frit::passes {

/// One rewrite of a Loop function that keeps its results.
struct LoopPass {
  std::string_view name;  ///< for the log
  /// Rewrites the function in place, and returns whether anything changed.
  std::function<bool(ir::Function&)> run;
};
using LoopPasses = std::vector<LoopPass>;

// Vectors.

/// Splits vectors into scalars, for a language in which a thread computes on one lane. The only
/// vectors left are those of aligned loads and stores of at most 16 bytes, or of one pixel, with
/// one offset and one guard; `extract` and `vector` lead to and from them.
LoopPass scalarize();

/// Gives each lane of a CPU function's vectors a thread of its own. No vector is left, and block[0]
/// becomes the number of threads.
LoopPass spread_lanes();

// Memory.

/// Whether there is one instruction for a kind of access to that many elements.
using HasAccess = std::function<bool(DType dtype, int lanes)>;
/// Replaces scatters by loops over their lanes, and so too the gathers and the accesses with a mask
/// that have no instruction. The vectors pass through local memory.
LoopPass loop_over_masked_lanes(HasAccess has_mask, HasAccess has_gather = nullptr);

/// Turns the images of a function beyond the first `most` into buffers. It is only for a target
/// whose images are plain memory, and must precede `scalarize`, which reads images by pixels.
LoopPass limit_images(int most);

// Conversions.

/// Does each scalar conversion to or from a 16-bit float, or from a float to an integer, in a lane
/// of a short vector. On a CPU the selections in their expansions then need no branches.
LoopPass vectorize_scalar_casts();

/// What a NaN becomes in a narrower type.
enum class NanBits : std::uint8_t {
  canonical,  ///< always the same NaN, as NVIDIA's instruction gives
  kept,       ///< a quiet NaN with the same sign and leading bits
};
/// Replaces conversions to and from bf16 by arithmetic on integers.
LoopPass expand_bf16_casts(NanBits nans);

/// Replaces conversions between f16 and f32 by arithmetic, except in vectors of `native_lanes`.
LoopPass expand_f16_casts(std::vector<int> native_lanes);

/// Makes the saturation of conversions from floats to integers explicit. Those that are left get
/// only numbers that the integer type can hold, so C's own conversion serves, unless the back end
/// says that it `saturates` them itself.
LoopPass saturate_casts(bool (*saturates)(DType from, DType to, int lanes) = nullptr);

// Arithmetic.

/// Replaces the minimum and maximum of floats by comparisons that pass a NaN on.
LoopPass expand_float_extrema();

/// Replaces the fmod of scalar floats by an exact long division on integers.
LoopPass expand_fmod();

/// When to leave exp of f32 to the processor's own rough instruction.
enum class NativeExp : std::uint8_t {
  never,
  for_narrow_results,  ///< in a function with Function::narrow_results
  always,
};
/// Replaces transcendental functions of scalars, and the rounding of f64, by arithmetic. Only
/// `has_f64` lets it compute a function of f32 in f64.
LoopPass expand_functions(bool has_f64, NativeExp native_exp);

/// Replaces transcendental functions and the fmod of floats, of scalars and of vectors, by
/// arithmetic that needs `fma` to round once. A lane's result depends on its own operands alone.
LoopPass expand_functions_with_fma();

/// The passes for a language with scalars only, and with no accurate functions of its own.
inline LoopPasses to_simple_scalars(bool has_f64, NativeExp native_exp) {
  // The expansions of fmod and of the functions contain extrema.
  return {scalarize(), expand_fmod(), expand_functions(has_f64, native_exp), expand_float_extrema(),
          expand_bf16_casts(NanBits::canonical)};
}

}  // namespace frit::passes
