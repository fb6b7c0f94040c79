#pragma once

#include <optional>

#include "target/target.hpp"

namespace frit::device::opencl {

/// The target "opencl", which asks for little more than the standard promises.
Target least_target();
/// The name of a device's own target, such as "opencl-b256-k48". It tells all that the code relies
/// on: the threads of a block, and its KiB of shared memory.
std::string target_name(const Target& target);
/// The target that is called "opencl" or has a name from `target_name`, or else nothing.
std::optional<Target> parse_target(std::string_view name);

}  // namespace frit::device::opencl
