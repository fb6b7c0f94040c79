#pragma once

#include "backends/mesa/ir3_bundle.hpp"
#include "target/target.hpp"

namespace frit::device::adreno {

inline Target a630_target() {
  return {.backend = "adreno",
          .name = "a630",
          .cores = 2,
          .shared_bytes = 32 * kibibyte,
          .cache_bytes = 128 * kibibyte,
          .block_threads = 128,
          .subgroup = 1,
          .image_side = 16384,
          .image_alignment = ir3_bundle::image_alignment,
          .prefers_images = true,
          .has_f64 = false,
          .exact_division = false};
}

}  // namespace frit::device::adreno
