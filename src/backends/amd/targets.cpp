#include "backends/amd/targets.hpp"

namespace frit::device::amd {

Target amd_target(std::string name, int compute_units) {
  const bool is_gcn = name.starts_with("gfx9");
  const bool has_matrices = name == "gfx90a" || name.starts_with("gfx94") || name == "gfx950" ||
                            name.starts_with("gfx11") || name.starts_with("gfx120");
  const bool has_dots = has_matrices || name == "gfx906" || name == "gfx908" || name == "gfx1011" ||
                        name == "gfx1012" || name.starts_with("gfx103");
  const ByteDots signs = has_matrices && !is_gcn ? ByteDots::any : ByteDots::alike;
  return {.backend = "amd",
          .name = std::move(name),
          .cores = compute_units,
          .vector_registers = 256,
          .shared_bytes = 64 * kibibyte,
          .cache_bytes = 4 * mebibyte,
          .subgroup = is_gcn ? 64 : 32,
          .matrix_side = has_matrices ? 16 : 0,
          .has_bf16_matrices = has_matrices,
          .byte_dots = has_dots ? signs : ByteDots::none};
}

}  // namespace frit::device::amd
