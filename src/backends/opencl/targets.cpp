#include "backends/opencl/targets.hpp"

#include <fmt/core.h>
#include <cstdio>

namespace frit::device::opencl {

Target least_target() {
  return {.backend = "opencl",
          .name = "opencl",
          .cores = 8,
          .shared_bytes = 16 * kibibyte,
          .largest_buffer = 128 * mebibyte,
          .block_threads = 128,
          .subgroup = 1,
          .image_side = 8192};
}

std::string target_name(const Target& target) {
  return fmt::format("opencl-b{}-k{}", target.block_threads, target.shared_bytes / kibibyte);
}

std::optional<Target> parse_target(std::string_view name) {
  Target target = least_target();
  if (name == target.name) return target;
  target.name = name;
  int shared = 0;
  std::sscanf(target.name.c_str(), "opencl-b%4d-k%6d", &target.block_threads, &shared);
  target.shared_bytes = shared * kibibyte;
  const bool is_possible = target_name(target) == name &&
                           target.shared_bytes >= least_target().shared_bytes &&
                           (target.block_threads == 128 || target.block_threads == 256);
  return is_possible ? std::optional(target) : std::nullopt;
}

}  // namespace frit::device::opencl
