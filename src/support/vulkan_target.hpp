#pragma once

#include <optional>

#include "support/target.hpp"

namespace frit {

/// The name of a Vulkan device's target, such as "vulkan-b256-s32-m16-k48-d2-f64". It tells all
/// that the code relies on, so that a plan runs only where that is the same.
std::string vulkan_name(const Target& target);
/// The inverse, or nothing for another name.
std::optional<Target> parse_vulkan_name(std::string_view name);
/// Whether the skeletons could use cooperative matrices of this side.
bool can_use_matrices(const Target& target, int side);

}  // namespace frit
