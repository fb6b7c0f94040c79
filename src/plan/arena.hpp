#pragma once

#include "ir/kernel.hpp"

namespace frit::plan {

/// Where the temporaries live, and the order that their reuse of memory imposes.
struct Arena {
  int64_t bytes = 0;
  std::vector<int64_t> offsets;             ///< by buffer
  std::vector<std::vector<int>> producers;  ///< by kernel: those whose results it reads
  std::vector<std::vector<int>> after;      ///< by kernel: those that must finish first
};

/// `kernels` are those that run on the device.
Arena plan_arena(const std::vector<ir::Kernel>& kernels, const ir::Buffers& buffers, bool reuse);

}  // namespace frit::plan
