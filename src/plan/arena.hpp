#pragma once

#include "ir/kernel.hpp"

namespace frit::plan {

/// Where the temporaries live, and the order that their reuse of memory imposes.
struct Arena {
  int64_t bytes = 0;
  std::vector<int64_t> offsets;  ///< by buffer: in the arena or in its block
  /// A temporary whose size depends on symbols takes a whole block, which is as large as the
  /// largest that it holds in turn. So no size changes which kernels share memory. What the
  /// device's largest buffer cannot hold of the others goes to blocks of a fixed size.
  ir::Exprs blocks;
  std::vector<int> block_of;                ///< by buffer, or -1
  std::vector<std::vector<int>> producers;  ///< by kernel: those whose results it reads
  std::vector<std::vector<int>> after;      ///< by kernel: those that must finish first
};

/// `kernels` are those that run on the device. `largest_buffer` is as in Target.
Arena plan_arena(const std::vector<ir::Kernel>& kernels, const ir::Buffers& buffers, bool reuse,
                 int64_t largest_buffer);

}  // namespace frit::plan
