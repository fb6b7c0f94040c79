#include "target/driver_target.hpp"

#include <bit>
#include <cstdio>

#include "support/error.hpp"

namespace frit {
namespace {

constexpr std::int64_t kib = 1024;

}  // namespace

std::string driver_name(const Target& target) {
  if (target.family == Family::opencl)
    return fmt::format("opencl-b{}-k{}", target.block_threads, target.shared_bytes / kib);
  return fmt::format("vulkan-b{}-s{}-m{}-k{}-d{}{}{}{}", target.block_threads, target.subgroup,
                     target.matrix_side, target.shared_bytes / kib, target.subnormal_bytes,
                     target.has_f64 ? "-f64" : "", target.exact_division ? "-exact" : "",
                     target.loop_trips > 0 ? "-short" : "");
}

std::optional<Target> parse_driver_name(std::string_view name) {
  if (!name.starts_with("vulkan-") && !name.starts_with("opencl-")) return std::nullopt;
  Target target = target_named(name.substr(0, name.find('-')));
  const Target least = target;
  target.name = name;
  int shared = 0;
  std::sscanf(target.name.c_str(), "vulkan-b%4d-s%3d-m%2d-k%4d-d%2d", &target.block_threads,
              &target.subgroup, &target.matrix_side, &shared, &target.subnormal_bytes);
  std::sscanf(target.name.c_str(), "opencl-b%4d-k%6d", &target.block_threads, &shared);
  const auto has = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  target.shared_bytes = shared * kib;
  if (target.family == Family::vulkan) {
    target.has_f64 = has("-f64");
    target.exact_division = has("-exact");
    target.loop_trips = has("-short") ? old_lavapipe_trips : 0;
  }
  const int side = target.matrix_side;
  const bool is_possible = driver_name(target) == name &&
                           target.shared_bytes >= least.shared_bytes &&
                           (target.block_threads == 128 || target.block_threads == 256) &&
                           target.subgroup > 0 && std::has_single_bit(unsigned(target.subgroup)) &&
                           (side == 0 || can_use_matrices(target, side));
  return is_possible ? std::optional(target) : std::nullopt;
}

bool driver_runs(const Target& processor, std::string_view compiled) {
  if (processor.family == Family::vulkan) return compiled == "vulkan";
  const std::optional<Target> needs = parse_driver_name(compiled);
  return compiled == "opencl" || (needs && needs->family == Family::opencl &&
                                  needs->block_threads <= processor.block_threads &&
                                  needs->shared_bytes <= processor.shared_bytes);
}

bool can_use_matrices(const Target& target, int side) {
  // Four subgroups make a block, and a thread takes a part of one row of a matrix of sums.
  return (side == 8 || side == 16) && 4 * target.subgroup <= target.block_threads &&
         target.subgroup >= side && target.subgroup <= side * side &&
         (side == 8 || target.shared_bytes >= 32 * kib);
}

}  // namespace frit
