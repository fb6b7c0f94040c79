#pragma once

#include <optional>

#include "target/target.hpp"

namespace frit::device::vulkan {

/// Lavapipe before Mesa 25 silently leaves a loop once a thread has made this many trips in all.
constexpr int old_lavapipe_trips = 65535;

/// The target "vulkan", which asks for little more than the standard promises.
Target least_target();
/// The name of a device's own target, such as "vulkan-b256-s32-m16-k48-d2-f64". It tells all that
/// the code relies on.
std::string target_name(const Target& target);
/// The target that is called "vulkan" or has a name from `target_name`, or else nothing.
std::optional<Target> parse_target(std::string_view name);
/// Whether the skeletons could use cooperative matrices of this side.
bool can_use_matrices(const Target& target, int side);
/// Whether instructions of these sizes can make up the product of matrices of this side.
bool is_piece_of(int side, Target::MatrixPiece piece);

}  // namespace frit::device::vulkan
