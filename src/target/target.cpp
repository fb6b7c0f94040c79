#include "target/target.hpp"

#include <vector>

#include "support/error.hpp"
#include "target/driver_target.hpp"

namespace frit {

Target amd_target(std::string name, int compute_units) {
  constexpr std::int64_t kib = 1024;
  const bool is_gcn = name.starts_with("gfx9");
  const bool has_matrices = name == "gfx90a" || name.starts_with("gfx94") || name == "gfx950" ||
                            name.starts_with("gfx11") || name.starts_with("gfx120");
  return {.family = Family::amd,
          .name = std::move(name),
          .cores = compute_units,
          .vector_registers = 256,
          .shared_bytes = 64 * kib,
          .cache_bytes = 4 * kib * kib,
          .subgroup = is_gcn ? 64 : 32,
          .matrix_side = has_matrices ? 16 : 0,
          .has_bf16_matrices = has_matrices};
}

Target cuda_target(int capability, int cores, std::int64_t shared_bytes, std::int64_t cache_bytes) {
  return {.family = Family::cuda,
          .name = fmt::format("sm_{}", capability),
          .cores = cores,
          .vector_registers = 255,
          .capability = capability,
          .shared_bytes = shared_bytes,
          .cache_bytes = cache_bytes,
          .has_warp_matrices = capability >= 80,
          .has_warpgroup_matrices = capability == 90,
          .has_clusters = capability >= 90,
          .overlaps_launches = capability >= 90,
          .compiles_long_code = true};
}

Target nak_target(Target gpu) {
  constexpr std::int64_t most_shared = std::int64_t{96} * 1024;
  gpu.name = "nak-" + gpu.name;
  // NAK does not know how long Blackwell's tensor cores take, and would read their results early.
  gpu.matrix_side = gpu.capability >= 80 && gpu.capability < 100 ? 16 : 0;
  gpu.has_warp_matrices = gpu.has_warpgroup_matrices = false;
  gpu.has_clusters = gpu.overlaps_launches = false;
  gpu.shared_bytes = std::min(gpu.shared_bytes, most_shared);
  gpu.exact_division = false;
  gpu.through_mesa = true;
  return gpu;
}

std::string native_name(const Target& target) {
  if (target.name == "lvp") return "x86-64-v3";
  return target.name.substr(target.name.starts_with("nak-") ? std::size("nak-") - 1 : 0);
}

Target target_named(std::string_view name) {
  constexpr std::int64_t kib = 1024;
  constexpr std::int64_t mib = kib * kib;
  static const std::vector<Target> targets{
      {Family::cpu, "portable", 4, 16, 16, 0, 0, 256 * kib, false, true},
      {Family::cpu, "x86-64-v3", 4, 32, 16, 0, 0, 512 * kib, false, true},
      {Family::cpu, "x86-64-v4", 4, 64, 32, 0, 0, mib, false, true},
      {Family::cpu, "aarch64", 4, 16, 32, 0, 0, 512 * kib, false, true},
      cuda_target(75, 40, 64 * kib, 4 * mib),
      cuda_target(80, 108, 163 * kib, 40 * mib),
      cuda_target(86, 82, 99 * kib, 6 * mib),
      cuda_target(87, 16, 163 * kib, 4 * mib),
      cuda_target(89, 128, 99 * kib, 72 * mib),
      cuda_target(90, 132, 227 * kib, 50 * mib),
      cuda_target(100, 148, 227 * kib, 126 * mib),
      cuda_target(120, 170, 99 * kib, 96 * mib),
      amd_target("gfx90a", 104),
      amd_target("gfx942", 304),
      amd_target("gfx1100", 96),
      amd_target("gfx1101", 60),
      amd_target("gfx1102", 32),
      amd_target("gfx1201", 64),
      {.family = Family::cpu,
       .name = "lvp",
       .cores = 4,
       .vector_bytes = 32,
       .cache_bytes = 512 * kib,
       .is_cpu = true,
       .through_mesa = true},
      {.family = Family::adreno,
       .name = "a630",
       .cores = 2,
       .shared_bytes = 32 * kib,
       .cache_bytes = 128 * kib,
       .block_threads = 128,
       .subgroup = 1,
       .image_alignment = 64,
       .image_side = 16384,
       .prefers_images = true,
       .has_f64 = false,
       .exact_division = false,
       .through_mesa = true},
      // These two ask for little more than their standards promise.
      {.family = Family::opencl,
       .name = "opencl",
       .cores = 8,
       .shared_bytes = 16 * kib,
       .block_threads = 128,
       .subgroup = 1,
       .image_side = 8192},
      {.family = Family::vulkan,
       .name = "vulkan",
       .cores = 8,
       .shared_bytes = 16 * kib,
       .block_threads = 128,
       .subgroup = 1,
       .has_f64 = false,
       .exact_division = false,
       .loop_trips = old_lavapipe_trips},
  };
  if (const std::optional<Target> target = parse_driver_name(name)) return *target;
  std::string known;
  for (const Target& target : targets) {
    if (target.name == name) return target;
    if (target.family == Family::cuda && "nak-" + target.name == name) return nak_target(target);
    known += (known.empty() ? "" : ", ") + target.name;
  }
  refuse("unknown target '{}'; the targets are {}, and each sm_N as nak-sm_N", name, known);
}

bool can_run(const Target& processor, std::string_view compiled) {
  const std::string_view own = processor.name;
  if (own == compiled) return true;
  if (processor.family == Family::cpu && !processor.through_mesa)
    return compiled == "portable" || (own == "x86-64-v4" && compiled == "x86-64-v3");
  if (processor.family == Family::opencl || processor.family == Family::vulkan)
    return driver_runs(processor, compiled);
  // A GPU runs the code of an earlier one of its generation, which the last digit tells apart.
  return processor.family == Family::cuda && own.size() == compiled.size() &&
         own.starts_with(compiled.substr(0, own.size() - 1)) && compiled < own;
}

}  // namespace frit
