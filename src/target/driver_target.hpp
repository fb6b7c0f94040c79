#pragma once

#include <optional>

#include "target/target.hpp"

namespace frit {

/// The name of an OpenCL or Vulkan device's target, such as "vulkan-b256-s32-m16-k48-d2-f64". It
/// tells all that the code relies on.
std::string driver_name(const Target& target);
/// The inverse, or nothing for another name.
std::optional<Target> parse_driver_name(std::string_view name);
/// `can_run` for such a device, and another name than its own.
bool driver_runs(const Target& processor, std::string_view compiled);
/// Whether the skeletons could use cooperative matrices of this side.
bool can_use_matrices(const Target& target, int side);

}  // namespace frit
