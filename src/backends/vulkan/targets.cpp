#include "backends/vulkan/targets.hpp"

#include <fmt/core.h>
#include <algorithm>
#include <array>
#include <bit>
#include <cstdio>

namespace frit::device::vulkan {

Target least_target() {
  return {.backend = "vulkan",
          .name = "vulkan",
          .cores = 8,
          .shared_bytes = 16 * kibibyte,
          .largest_buffer = 1024 * mebibyte,
          .block_threads = 128,
          .subgroup = 1,
          .has_f64 = false,
          .exact_division = false,
          .loop_trips = old_lavapipe_trips};
}

std::string target_name(const Target& target) {
  const auto [rows, columns, depth] = target.matrix_piece;
  return fmt::format("vulkan-b{}-s{}-m{}-k{}-d{}{}{}{}{}{}", target.block_threads, target.subgroup,
                     target.matrix_side, target.shared_bytes / kibibyte, target.subnormal_bytes,
                     target.has_f64 ? "-f64" : "", target.exact_division ? "-exact" : "",
                     target.loop_trips > 0 ? "-short" : "",
                     rows > 0 ? fmt::format("-p{}x{}x{}", rows, columns, depth) : "",
                     target.byte_dots == ByteDots::any     ? "-dots"
                     : target.byte_dots == ByteDots::alike ? "-dots-alike"
                                                           : "");
}

std::optional<Target> parse_target(std::string_view name) {
  Target target = least_target();
  if (name == target.name) return target;
  target.name = name;
  int shared = 0;
  std::sscanf(target.name.c_str(), "vulkan-b%4d-s%3d-m%2d-k%4d-d%2d", &target.block_threads,
              &target.subgroup, &target.matrix_side, &shared, &target.subnormal_bytes);
  const auto has = [&](std::string_view word) { return name.find(word) != std::string_view::npos; };
  target.shared_bytes = shared * kibibyte;
  target.has_f64 = has("-f64");
  target.exact_division = has("-exact");
  target.loop_trips = has("-short") ? old_lavapipe_trips : 0;
  if (has("-dots")) target.byte_dots = has("-alike") ? ByteDots::alike : ByteDots::any;
  Target::MatrixPiece& piece = target.matrix_piece;
  if (has("-p"))
    std::sscanf(target.name.c_str() + name.find("-p"), "-p%2dx%2dx%2d", &piece.rows, &piece.columns,
                &piece.depth);
  const int side = target.matrix_side;
  const bool is_possible = target_name(target) == name &&
                           target.shared_bytes >= least_target().shared_bytes &&
                           (target.block_threads == 128 || target.block_threads == 256) &&
                           target.subgroup > 0 && std::has_single_bit(unsigned(target.subgroup)) &&
                           (side == 0 || can_use_matrices(target, side)) &&
                           (piece.rows == 0 || is_piece_of(side, piece));
  return is_possible ? std::optional(target) : std::nullopt;
}

bool can_use_matrices(const Target& target, int side) {
  // Four subgroups make a block, and a thread takes a part of one row of a matrix of sums.
  return (side == 8 || side == 16) && 4 * target.subgroup <= target.block_threads &&
         target.subgroup >= side && target.subgroup <= side * side &&
         (side == 8 || target.shared_bytes >= 32 * kibibyte);
}

bool is_piece_of(int side, Target::MatrixPiece piece) {
  // A piece of 16-bit floats must start at a multiple of 16 bytes.
  return std::ranges::all_of(std::array{piece.rows, piece.columns, piece.depth}, [&](int size) {
    return size >= 8 && side >= size && side % size == 0;
  });
}

}  // namespace frit::device::vulkan
