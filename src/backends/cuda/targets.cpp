#include "backends/cuda/targets.hpp"

namespace frit::device::cuda {

Target cuda_target(int capability, int cores, std::int64_t shared_bytes, std::int64_t cache_bytes) {
  return {.backend = "cuda",
          .name = "sm_" + std::to_string(capability),
          .cores = cores,
          .vector_registers = 255,
          .shared_bytes = shared_bytes,
          .cache_bytes = cache_bytes,
          .capability = capability,
          .has_clusters = capability >= 90,
          .has_atomics = true,
          .overlaps_launches = capability >= 90,
          .has_byte_matrices = capability >= 80,
          .has_fp8_matrices = capability >= 89,
          .has_f64_matrices = capability == 90 || capability == 100,
          .has_warp_matrices = capability >= 80,
          .has_warpgroup_matrices = capability == 90,
          .byte_dots = ByteDots::any,
          .compiles_long_code = true};
}

std::vector<Target> cuda_targets() {
  return {cuda_target(75, 40, 64 * kibibyte, 4 * mebibyte),
          cuda_target(80, 108, 163 * kibibyte, 40 * mebibyte),
          cuda_target(86, 82, 99 * kibibyte, 6 * mebibyte),
          cuda_target(87, 16, 163 * kibibyte, 4 * mebibyte),
          cuda_target(89, 128, 99 * kibibyte, 72 * mebibyte),
          cuda_target(90, 132, 227 * kibibyte, 50 * mebibyte),
          cuda_target(100, 148, 227 * kibibyte, 126 * mebibyte),
          cuda_target(103, 148, 227 * kibibyte, 126 * mebibyte),
          cuda_target(110, 20, 227 * kibibyte, 32 * mebibyte),
          cuda_target(120, 170, 99 * kibibyte, 96 * mebibyte),
          cuda_target(121, 48, 99 * kibibyte, 24 * mebibyte)};
}

bool is_earlier_in_generation(const Target& processor, std::string_view compiled) {
  // The last digit of the name tells the members of a generation apart.
  const std::string_view own = processor.name;
  return own.size() == compiled.size() && own.starts_with(compiled.substr(0, own.size() - 1)) &&
         compiled < own;
}

bool runs_earlier_code(const Target& processor, std::string_view compiled) {
  // Orin, and Thor under each of its two numbers.
  const auto is_tegra = [](std::string_view name) {
    return name.ends_with("_87") || name.ends_with("_101") || name.ends_with("_110");
  };
  return is_earlier_in_generation(processor, compiled) && !is_tegra(processor.name) &&
         !is_tegra(compiled);
}

}  // namespace frit::device::cuda
