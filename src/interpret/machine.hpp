#pragma once

#include <span>

#include "ir/kernel.hpp"

namespace frit::interpret {

/// Runs the stores of a map kernel without symbols on host memory, one address per buffer. With
/// `in_order`, the stores happen in row-major order of the axes.
void run_map(const ir::Kernel& kernel, const ir::Buffers& buffers,
             std::span<std::byte* const> addresses, bool in_order = false);

}  // namespace frit::interpret
